"""Keeps one arm's exception from failing a batch of requests."""

import logging

from numpy.random import Generator

from armlane.data.query import QueryBatch
from armlane.retrieval.candidates import CandidateSource, ScoredCandidates

logger = logging.getLogger(__name__)


class IsolatedSource:
    """Returns no candidates when its source raises, so only that arm's lists use the fallback."""

    def __init__(self, arm_name: str, source: CandidateSource) -> None:
        self._arm_name = arm_name
        self._source = source
        self._has_logged_error = False

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        try:
            return self._source.retrieve(queries, rng, depth_multiplier)
        except Exception:
            if not self._has_logged_error:
                logger.exception(
                    "Arm %r failed to score; its lists use the fallback", self._arm_name
                )
                self._has_logged_error = True
            return ScoredCandidates.allocate(query_count=1, candidate_count=0)
