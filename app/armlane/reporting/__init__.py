"""Experiment reports and off-policy estimates, computed from what SQL stores."""
