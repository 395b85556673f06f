"""What an import tells its caller."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from armlane.common.clock import convert_to_datetime
from armlane.storage.sql.import_repository import ImportRecord


@dataclass(frozen=True, kw_only=True)
class ImportListener:
    on_note: Callable[[str], None]
    """Receives sentences about how the file is read."""
    on_progress: Callable[[float], None] = lambda fraction: None


@dataclass(frozen=True, kw_only=True)
class ImportSummary:
    row_count: int
    user_count: int
    item_count: int
    rejected_count: int
    """It includes the rows that precede their user's erasure."""
    import_id: int | None = None
    """None for a catalogue or a dry run."""


class ImportView(BaseModel):
    """One import of interactions."""

    id: int
    source: str = Field(description="The name of the file.")
    imported_at: datetime
    status: str = Field(description="`pending`, `complete` or `undone`.")
    hit_threshold: float | None
    rows: int
    users: int
    items: int

    @classmethod
    def from_record(cls, record: ImportRecord) -> Self:
        return cls(
            id=record.id,
            source=record.source,
            imported_at=convert_to_datetime(record.imported_at),
            status=record.status,
            hit_threshold=record.hit_threshold,
            rows=record.row_count,
            users=record.user_count,
            items=record.item_count,
        )
