"""Groups the events of a file of any size by user, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from armlane.data.events import EventType
from armlane.importing.column_reader import rank_ids
from armlane.storage.sql.event_history import OPTIONAL_FIELDS, REQUIRED_FIELDS, PackedHistory

ROWS_PER_PARTITION = 400_000
SAMPLES_PER_PARTITION = 100

_REPEATABLE_TYPES = [EventType.PURCHASE.value, EventType.REFUND.value]


class UserPartitions:
    """A distribution sort through files in `directory`. It can be iterated once."""

    def __init__(self, frames: Iterable[pl.DataFrame], directory: Path) -> None:
        self.row_count = 0
        self._directory = directory
        self._file_count = 0
        self._frame_paths: list[Path] = []
        self._sampled_users: list[str] = []
        rows_per_sample = ROWS_PER_PARTITION // SAMPLES_PER_PARTITION
        for frame in frames:
            offset = -self.row_count % rows_per_sample
            self._sampled_users += frame["user_id"].gather_every(rows_per_sample, offset).to_list()
            self._frame_paths.append(self._write_frame(frame))
            self.row_count += len(frame)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Yield frames in ascending ranges of user id, so that SQL appends to its indexes."""
        quantiles = sorted(self._sampled_users)[SAMPLES_PER_PARTITION::SAMPLES_PER_PARTITION]
        boundaries = pl.Series(quantiles, dtype=pl.String)
        paths_by_partition: dict[int, list[Path]] = defaultdict(list)
        for frame in map(_take_frame, self._frame_paths):
            frame = frame.with_columns(partition=boundaries.search_sorted(frame["user_id"]))
            parts = frame.partition_by("partition", include_key=False, as_dict=True)
            for (index,), part in parts.items():
                paths_by_partition[index].append(self._write_frame(part))
        for index in sorted(paths_by_partition):
            yield pl.concat(map(_take_frame, paths_by_partition[index]), rechunk=True)

    def _write_frame(self, frame: pl.DataFrame) -> Path:
        self._file_count += 1
        path = self._directory / f"{self._file_count}.arrow"
        frame.write_ipc_stream(path)
        return path


def pack_histories(events: pl.DataFrame) -> list[PackedHistory]:
    """Return the history of each user in `events`. Only purchases and refunds can be repeated."""
    optional_fields = [field for field in OPTIONAL_FIELDS if events[field].count()]
    fields = [*REQUIRED_FIELDS, *optional_fields]
    # Integers sort several times faster than text.
    user_ranks = rank_ids(events["user_id"]).cast(pl.Int64)
    pair_keys = user_ranks * len(events) + rank_ids(events["item_id"])
    sort_keys = ["pair_key", *(field for field in fields if field not in ("item_id", "grade"))]
    is_copy = pl.all_horizontal(pl.col(key).eq_missing(pl.col(key).shift()) for key in sort_keys)
    histories = (
        events.select("user_id", *fields, user_rank=user_ranks, pair_key=pair_keys)
        .sort(sort_keys)
        .filter(~is_copy | pl.col("type").is_in(_REPEATABLE_TYPES))
        .group_by(pl.col("user_rank").set_sorted(), maintain_order=True)
        .agg(pl.first("user_id"), *fields, event_count=pl.len())
        .select("user_id", "event_count", events=pl.struct(fields).struct.json_encode())
    )
    return list(map(PackedHistory, *(column.to_list() for column in histories), strict=True))


def _take_frame(path: Path) -> pl.DataFrame:
    frame = pl.read_ipc_stream(path)
    path.unlink()
    return frame
