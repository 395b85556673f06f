"""Stores the contents of a file, for the command line and the admin API."""

import json
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from armlane.common.clock import Clock
from armlane.data.events import HIT_GRADE, EventType
from armlane.errors import InputError, UnavailableError
from armlane.importing.catalogue import CatalogueFile, is_catalogue
from armlane.importing.column_reader import ColumnReader
from armlane.importing.csv_format import format_timestamps, select_type_names
from armlane.importing.interactions import InteractionFile, grade_events
from armlane.importing.options import ImportRequest
from armlane.importing.prefetch import prefetch_items
from armlane.importing.rejects_file import RejectsFile
from armlane.importing.report import ImportListener, ImportSummary
from armlane.importing.user_partitions import UserPartitions, pack_histories
from armlane.settings import Settings
from armlane.storage.sql.catalogue_loader import CatalogueLoader, LoadMode
from armlane.storage.sql.database import Database
from armlane.storage.sql.event_history import PackedHistory
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.import_writer import ImportCounts, ImportResult, ImportWriter
from armlane.storage.sql.migration import get_latest_revision

PREVIEW_ROW_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class FileImporter:
    settings: Settings
    request: ImportRequest
    listener: ImportListener
    clock: Clock = time.time

    def import_file(self) -> ImportSummary:
        request = self.request
        has_items = request.is_catalogue
        if has_items is None:
            has_items = request.property_headings is not None or is_catalogue(
                request.path, request.options
            )
        if has_items:
            return self._import_catalogue(
                CatalogueFile(request.path, request.options, request.property_headings)
            )
        if request.is_replacement:
            raise InputError(
                f"--replace applies to catalogues, and {request.path} is read as interactions. "
                "Pass --catalogue, or undo the earlier import with `armlane imports --undo`"
            )
        return self._import_interactions(InteractionFile(request.path, request.options))

    def _import_interactions(self, file: InteractionFile) -> ImportSummary:
        with TemporaryDirectory(prefix="armlane-import-") as directory:
            with self._report_reading(file.reader):
                frames = file.read_frames(lambda fraction: self.listener.on_progress(fraction / 2))
                partitions = UserPartitions(self._preview_events(frames), Path(directory))
            with self._open_database() as database:
                hit_threshold = self._choose_hit_threshold(file, database)
                tally = _EventTally()
                packed_partitions = self._pack_partitions(partitions, hit_threshold, tally)
                histories = chain.from_iterable(prefetch_items(packed_partitions))
                result = self._store_histories(database, histories, hit_threshold, tally)

        self.listener.on_note(tally.describe_events())
        erased_count = result.erased_count if result else 0
        if erased_count:
            self.listener.on_note(f"{erased_count:,} skipped for preceding their user's erasure")
        counts = result.counts if result else tally.get_counts()
        return ImportSummary(
            row_count=counts.row_count,
            user_count=counts.user_count,
            item_count=counts.item_count,
            rejected_count=file.reader.rejections.row_count + erased_count,
            import_id=result.import_id if result else None,
        )

    def _choose_hit_threshold(
        self, file: InteractionFile, database: Database | None
    ) -> float | None:
        """Raise if the threshold leaves the file without hits, which suggests a misreading."""
        previous_threshold = ImportRepository(database).find_hit_threshold() if database else None
        threshold = file.get_hit_threshold(previous_threshold)
        if threshold is not None:
            self.listener.on_note(f"A hit is {threshold:g} or more.")
        is_inherited = self.request.options.hit_threshold is None and (threshold or 0) > 1
        if not (file.has_interest(threshold) or is_inherited or self.request.is_forced):
            cause = "every row is a refund or a dismissal."
            if threshold is not None:
                cause = (
                    f"no value reaches {threshold:g}. Pass a lower --hit-threshold, or "
                    "--value-column none if the values are not ratings."
                )
            raise InputError(
                f"{file.path} has no hits: {cause} To import only misses, pass --force"
            )
        return threshold

    def _pack_partitions(
        self, partitions: UserPartitions, hit_threshold: float | None, tally: _EventTally
    ) -> Iterator[list[PackedHistory]]:
        # A future time would override every later event.
        past_time = pl.col("occurred_at").clip(upper_bound=self.clock())
        for partition in partitions:
            events = grade_events(partition, hit_threshold).with_columns(past_time)
            histories = pack_histories(events)
            tally.add_partition(events, user_count=len(histories))
            yield histories
            self.listener.on_progress((1 + tally.row_count / partitions.row_count) / 2)

    def _store_histories(
        self,
        database: Database | None,
        histories: Iterable[PackedHistory],
        hit_threshold: float | None,
        tally: _EventTally,
    ) -> ImportResult | None:
        if database is None or self.request.is_dry_run:
            deque(histories, maxlen=0)  # fills the tally
            return None
        writer = ImportWriter(database, self.clock)
        return writer.store_import(
            self.request.path.name, histories, hit_threshold, tally.get_counts
        )

    def _import_catalogue(self, file: CatalogueFile) -> ImportSummary:
        request = self.request
        with self._report_reading(file.reader):
            contents = file.read_items(are_empty_cells_cleared=request.is_replacement)
        for note in contents.notes:
            self.listener.on_note(note)
        if hidden_count := sum(bool(edit.get("hidden")) for edit in contents.edits):
            self.listener.on_note(
                f"{hidden_count:,} items are hidden, unpublished or out of stock."
            )
        self._show_preview(contents.edits[:PREVIEW_ROW_COUNT])
        with self._open_database() as database:
            if database is not None:
                result = CatalogueLoader(database).load_items(
                    contents.edits,
                    self._choose_load_mode(file),
                    on_progress=self.listener.on_progress,
                    is_dry_run=request.is_dry_run,
                )
                self.listener.on_note(
                    f"Items: {result.created_count:,} new, {result.updated_count:,} changed, "
                    f"{result.unchanged_count:,} unchanged, {result.deleted_count:,} deleted."
                )
        return ImportSummary(
            row_count=contents.row_count,
            user_count=0,
            item_count=len(contents.edits),
            rejected_count=file.reader.rejections.row_count,
        )

    def _choose_load_mode(self, file: CatalogueFile) -> LoadMode:
        if self.request.is_replacement:
            return LoadMode.FORCE_REPLACE if self.request.is_forced else LoadMode.REPLACE
        return LoadMode.MERGE if file.describes_items else LoadMode.UPDATE

    def _open_database(self) -> AbstractContextManager[Database | None]:
        """A dry run neither creates nor migrates a database, and so may have none."""
        if not self.request.is_dry_run:
            return closing(Database.open(self.settings))
        try:
            database = Database.open_unmigrated(self.settings)
        except InputError, UnavailableError:
            return nullcontext()
        if database.read_revision() == get_latest_revision():
            return closing(database)
        database.close()
        return nullcontext()

    @contextmanager
    def _report_reading(self, reader: ColumnReader) -> Iterator[None]:
        """Describe the columns, write the rows that the block rejects to a file, and count them."""
        on_note = self.listener.on_note
        on_note(f"Reading {reader.table.describe_format()}: {reader.mapping.describe_columns()}.")
        rejects_file = self._create_rejects_file(reader)
        # A dry run writes only to a file that the user has named.
        is_file_enabled = self.request.rejects_path is not None or not self.request.is_dry_run
        if is_file_enabled:
            reader.rejections.listener = rejects_file.write_rows
        with closing(rejects_file):
            yield
        for description in reader.rejections.describe_reasons():
            on_note(description)
        if is_file_enabled and reader.rejections.row_count:
            on_note(f"The rejected rows are listed in {rejects_file.path}")

    def _create_rejects_file(self, reader: ColumnReader) -> RejectsFile:
        named_path = self.request.rejects_path
        path = named_path or self.settings.data_dir / "rejected" / f"{self.request.path.name}.csv"
        if path.resolve() == self.request.path.resolve():
            raise InputError(f"--rejects is {path}, the input file; expected another path")
        return RejectsFile(path, reader.mapping, has_whole_rows=named_path is not None)

    def _preview_events(self, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        first_frame = next(frames)
        preview = first_frame.head(PREVIEW_ROW_COUNT).with_columns(
            type=select_type_names(pl.col("type")),
            occurred_at=format_timestamps(pl.col("occurred_at")),
        )
        self._show_preview(
            {name: value for name, value in row.items() if value is not None}
            for row in preview.drop("is_positive").iter_rows(named=True)
        )
        return chain([first_frame], frames)

    def _show_preview(self, records: Iterable[Mapping[str, object]]) -> None:
        if self.request.is_dry_run:
            for record in records:
                self.listener.on_note(f"  {json.dumps(record, ensure_ascii=False)}")


class _EventTally:
    """Counts the events of partitions, which share no user."""

    def __init__(self) -> None:
        self._type_counts: Counter[int] = Counter()
        self._hit_count = 0
        self._user_count = 0
        self._item_ids = pl.Series(dtype=pl.String)

    @property
    def row_count(self) -> int:
        return self._type_counts.total()

    def add_partition(self, events: pl.DataFrame, user_count: int) -> None:
        self._type_counts.update(dict(events["type"].value_counts().iter_rows()))
        self._hit_count += int((events["grade"] >= HIT_GRADE).sum())
        self._user_count += user_count
        self._item_ids = pl.concat([self._item_ids, events["item_id"]]).unique()

    def get_counts(self) -> ImportCounts:
        return ImportCounts(
            row_count=self.row_count, user_count=self._user_count, item_count=len(self._item_ids)
        )

    def describe_events(self) -> str:
        counts = ", ".join(
            f"{EventType(code).name.lower()} {count:,}"
            for code, count in sorted(self._type_counts.items())
        )
        return f"Events: {counts}. Hits: {self._hit_count:,}."
