"""Indexes that find the candidates for a query."""
