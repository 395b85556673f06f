"""Repositories that run unchanged on SQLite and PostgreSQL."""
