"""Multi-row INSERT statements, passed to the driver without per-row work in SQLAlchemy.

One statement carries many rows because the driver releases the GIL for each statement, and must
then wait for a busy event loop to release it in turn.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import Any

import sqlalchemy as sa

from armlane.storage.sql.engines import is_sqlite

ROWS_PER_STATEMENT = 500
"""Keeps a statement under the parameter limits: 32,766 in SQLite and 65,535 in PostgreSQL."""

type RowValues = Sequence[Any]
"""One value for each column, in the order of the table's definition."""


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[RowValues]) -> int:
    """Insert the rows that violate no unique constraint, and return their number."""
    return _execute_inserts(connection, table, rows, conflict_action="DO NOTHING")


def upsert_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[RowValues]) -> None:
    """Insert the rows, overwriting any that have the same primary key."""
    _execute_upserts(connection, table, rows, value_template="excluded.{column}")


def accumulate_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[RowValues]) -> None:
    """Insert the rows, adding their values to those of any that have the same primary key."""
    _execute_upserts(connection, table, rows, value_template="{table}.{column} + excluded.{column}")


def batch_parameters[T](values: Iterable[T]) -> Iterator[tuple[T, ...]]:
    """Split rows, or the values of an IN clause, into batches that fit in one statement."""
    return batched(values, ROWS_PER_STATEMENT, strict=False)


def _execute_upserts(
    connection: sa.Connection, table: sa.Table, rows: Iterable[RowValues], *, value_template: str
) -> None:
    key = ", ".join(column.name for column in table.primary_key)
    assignments = ", ".join(
        f"{column.name} = {value_template.format(table=table.name, column=column.name)}"
        for column in table.c
        if not column.primary_key
    )
    conflict_action = f"({key}) DO UPDATE SET {assignments}"
    _execute_inserts(connection, table, rows, conflict_action=conflict_action)


def _execute_inserts(
    connection: sa.Connection, table: sa.Table, rows: Iterable[RowValues], *, conflict_action: str
) -> int:
    column_names = ", ".join(table.c.keys())
    placeholder = "?" if is_sqlite(connection) else "%s"
    row_placeholders = f"({','.join([placeholder] * len(table.c))})"
    written_count = 0
    for batch in batch_parameters(rows):
        values = ",".join([row_placeholders] * len(batch))
        result = connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({column_names}) VALUES {values} "
            f"ON CONFLICT {conflict_action}",
            tuple(chain.from_iterable(batch)),
            execution_options={"preserve_rowcount": True},
        )
        written_count += result.rowcount
    return written_count
