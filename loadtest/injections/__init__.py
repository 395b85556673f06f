"""The faults. Each function injects one into a `Deployment`, and returns when the fault is over.

A function's name is the fault's name on the command line. It asserts what must hold meanwhile.
"""

from loadtest.injections import database, processes, redis, training
from loadtest.injections.registry import FAULTS

__all__ = ["FAULTS", "database", "processes", "redis", "training"]
