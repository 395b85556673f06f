"""`blend`: candidates from several sources, ordered by a learned ranker."""
