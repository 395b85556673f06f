"""Caches and queues in Redis."""
