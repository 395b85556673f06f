"""Alembic migrations, which are applied when a command opens the database.

A migration imports nothing from `armlane`, so that its effect is the same in every release.
"""
