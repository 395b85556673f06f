"""Recommendation algorithms. To add one, write a module here and list it in `registry.py`."""

from armlane.arms.base import Arm, Model

__all__ = ["Arm", "Model"]
