"""Snapshots and models as files."""
