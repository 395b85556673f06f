"""Metrics, and tests that stay valid under adaptive allocation and continuous monitoring."""
