"""Why rows are rejected, and how many for each reason."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import polars as pl

from armlane.data.limits import (
    MAX_CATEGORY_COUNT,
    MAX_ID_LENGTH,
    MAX_JSON_DEPTH,
    MAX_PROPERTIES_BYTES,
    MAX_TEXT_LENGTH,
)


class RejectionReason(Enum):
    """Each value completes the phrase "rejected for"."""

    TOO_MANY_CELLS = "more cells than columns"
    TOTAL_ROW = "being a total"
    MISSING_USER = "no user"
    MISSING_ITEM = "no item"
    INVALID_USER = f"a user id over {MAX_ID_LENGTH} characters or with a NUL"
    INVALID_ITEM = f"an item id over {MAX_ID_LENGTH} characters or with a NUL"
    ROUNDED_ID = "an id that a spreadsheet has rounded, such as 4.00638E+12"

    MISSING_VALUE = "no value"
    INVALID_VALUE = "a value that is not a number"
    INVALID_TIME = "a time that cannot be parsed"
    UNKNOWN_EVENT = "an event name that is not understood"
    IGNORED_EVENT = "an event that is not imported, such as a removal from the cart"
    ZERO_QUANTITY = "a quantity of 0"

    ID_ONLY = "no field besides the id"
    INVALID_TEXT = f"a title or category over {MAX_TEXT_LENGTH:,} characters or with a NUL"
    TOO_MANY_CATEGORIES = f"over {MAX_CATEGORY_COUNT} categories"
    INVALID_HIDDEN_FLAG = "a hidden flag that is not true or false"
    INCOMPLETE_EXPIRY = "an expiry that is not a complete date"
    INVALID_PROPERTIES = "properties that are not a JSON object"
    OVERSIZED_PROPERTIES = (
        f"properties over {MAX_PROPERTIES_BYTES:,} bytes or {MAX_JSON_DEPTH} levels"
    )


class RowCheck(NamedTuple):
    reason: RejectionReason
    is_rejected: pl.Expr
    column_index: int | None = None
    """The column of the faulty cell, unless that cell identifies a user."""


type RejectionListener = Callable[[pl.DataFrame], None]
"""Receives rejected rows, with the columns line, reason, cells and faulty_index."""


@dataclass(kw_only=True)
class RejectionSummary:
    """The rows that were rejected for one reason."""

    first_line_number: int
    row_count: int = 0


class RejectionLog:
    """Counts rejected rows by reason, and passes them to `listener` if one is set."""

    def __init__(self) -> None:
        self.summaries: dict[RejectionReason, RejectionSummary] = {}
        self.hints: dict[RejectionReason, str] = {}
        """How to import the rows that were rejected for a reason."""
        self.listener: RejectionListener | None = None

    @property
    def row_count(self) -> int:
        return sum(summary.row_count for summary in self.summaries.values())

    def record_rows(self, rows: pl.DataFrame) -> None:
        counts = rows.group_by("reason", maintain_order=True).agg(pl.first("line"), pl.len())
        for reason, line_number, row_count in counts.iter_rows():
            new_summary = RejectionSummary(first_line_number=line_number)
            self.summaries.setdefault(RejectionReason(reason), new_summary).row_count += row_count
        if self.listener:
            self.listener(rows)

    def describe_reasons(self) -> list[str]:
        """Return one line of text for each reason, in order of first occurrence."""
        return [
            f"{summary.row_count:,} rejected for {reason.value}, "
            f"first on line {summary.first_line_number}"
            + (f". {self.hints[reason]}" if reason in self.hints else "")
            for reason, summary in self.summaries.items()
        ]
