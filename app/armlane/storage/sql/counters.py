"""Named counters, which also serve as locks between writers."""

from enum import StrEnum

import sqlalchemy as sa

from armlane.storage.sql.schema import counters


class Counter(StrEnum):
    INSTALLATION_ID = "installation"
    """A random constant that prefixes the installation's Redis keys."""
    LOG_SEQUENCE = "log"
    """The latest entry of the log of feedback events, item edits and erasures."""
    CREDITED_SEQUENCE = "credited"
    """The log entry through which hits have been credited. Writers of metrics hold its lock."""
    IMPORT_ID = "imports"
    """The latest import."""


_HAS_NAME = counters.c.name == sa.bindparam("counter_name")
_SELECT_VALUE = sa.select(counters.c.value).where(_HAS_NAME)
_INCREMENT_VALUE = (
    sa.update(counters)
    .where(_HAS_NAME)
    .values(value=counters.c.value + sa.bindparam("amount"))
    .returning(counters.c.value)
)


def read_counter(connection: sa.Connection, counter: Counter) -> int:
    return int(connection.execute(_SELECT_VALUE, {"counter_name": counter.value}).scalar_one())


def increment_counter(connection: sa.Connection, counter: Counter, amount: int) -> int:
    """Add `amount` to `counter`, and return its new value.

    The counter's row stays locked until the commit. Unlike a SQL sequence, it therefore issues
    numbers in commit order, so a reader that has seen one number cannot miss a lower one.
    """
    parameters = {"counter_name": counter.value, "amount": amount}
    return int(connection.execute(_INCREMENT_VALUE, parameters).scalar_one())


def lock_counter(connection: sa.Connection, counter: Counter) -> int:
    """Block other writers of `counter` until the commit, and return its value."""
    return increment_counter(connection, counter, 0)
