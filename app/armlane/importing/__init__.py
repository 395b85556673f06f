"""Reads interactions and catalogues from users' files."""
