"""Offline tools: simulated users, studies, arm evaluation and statistical test beds."""
