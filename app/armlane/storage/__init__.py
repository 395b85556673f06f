"""SQL, Redis and model artifacts. SQL is the source of truth; the others can be rebuilt from it."""
