"""`armlane batch`."""

import csv
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, closing, contextmanager
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import polars as pl
from pyarrow.parquet import ParquetWriter

from armlane.data.limits import MAX_ID_LENGTH
from armlane.errors import InputError
from armlane.importing.csv_format import write_header, write_rows
from armlane.runtime.launcher import resolve_redis_url
from armlane.serving.batch_service import BatchService, load_serving_state, log_impressions
from armlane.serving.remote_client import RemoteArmClient
from armlane.serving.requests import RecommendationRequest, RecommendationResult
from armlane.settings import Settings
from armlane.storage.artifacts.store import ArtifactStore
from armlane.storage.container import StorageContainer
from armlane.storage.redis.impression_queue import ImpressionQueue
from armlane.storage.sql.database import Database
from armlane.storage.sql.user_ids import stream_user_ids

ROWS_PER_CHUNK = 20_000
MAX_USERS_PER_CHUNK = 2000
COLUMN_TYPES = {
    "user_id": pl.String,
    "rank": pl.Int64,
    "item_id": pl.String,
    "score": pl.Float64,
    "arm": pl.String,
    "recommendation_id": pl.String,
}

type RowWriter = Callable[[pl.DataFrame], None]


class BatchOptions(NamedTuple):
    list_length: int
    placement: str
    users_path: Path | None
    output_path: Path | None
    is_tracked: bool


async def export_lists(settings: Settings, options: BatchOptions) -> None:
    async with AsyncExitStack() as stack:
        database = stack.enter_context(closing(Database.open_existing(settings)))
        artifacts = ArtifactStore(settings.data_dir / "models", settings.models_url)
        state = load_serving_state(database, artifacts, options.placement, np.random.default_rng())
        queue = _open_impression_queue(settings, stack) if options.is_tracked else None
        remote_client = RemoteArmClient()
        stack.push_async_callback(remote_client.close)
        service = BatchService(state, remote_client, time.time)

        chunks = _generate_requests(database, options)
        write_chunk = stack.enter_context(_open_writer(options.output_path))
        for requests in chunks:
            results = await service.recommend(requests)
            if queue is not None:
                await log_impressions(queue, [result.impression for result in results])
            write_chunk(_build_rows(results, is_tracked=options.is_tracked))


def _open_impression_queue(settings: Settings, stack: AsyncExitStack) -> ImpressionQueue:
    settings = resolve_redis_url(settings)
    if settings.redis_url is None:
        raise InputError("--track needs the service to be running, or ARMLANE_REDIS_URL to be set")
    storage = StorageContainer(settings)
    stack.push_async_callback(storage.close)
    return storage.impression_queue


def _generate_requests(
    database: Database, options: BatchOptions
) -> Iterator[Sequence[RecommendationRequest]]:
    if options.users_path is None:
        user_ids = stream_user_ids(database)
    else:
        # Read in full, so that no list is tracked if a line is invalid, and none is made twice.
        user_ids = iter(dict.fromkeys(_read_user_ids(options.users_path)))
    requests = (
        RecommendationRequest(user_id, options.list_length, placement=options.placement)
        for user_id in user_ids
    )
    chunk_size = min(MAX_USERS_PER_CHUNK, ROWS_PER_CHUNK // options.list_length)
    return batched(requests, chunk_size, strict=False)


def _read_user_ids(path: Path) -> Iterator[str]:
    """Yield the first cell of each CSV line, except for blank lines and the heading `user_id`."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            for line_number, cells in enumerate(csv.reader(file), 1):
                user_id = cells[0] if cells else ""
                if len(user_id) > MAX_ID_LENGTH or "\0" in user_id:
                    raise InputError(
                        f"{path}, line {line_number}: got {user_id!r:.80}; "
                        f"expected a user id of at most {MAX_ID_LENGTH} characters, without NUL"
                    )
                if user_id.strip() and (line_number, user_id) != (1, "user_id"):
                    yield user_id
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{path} is not a UTF-8 file of user ids: {error}") from None


def _build_rows(results: Sequence[RecommendationResult], *, is_tracked: bool) -> pl.DataFrame:
    impressions = [result.impression for result in results]
    lengths = np.array([len(result.scores) for result in results])
    list_indices = np.arange(len(results)).repeat(lengths)

    def repeat_for_items(values: list[str | None]) -> pl.Series:
        return pl.Series(values, dtype=pl.String).gather(list_indices)

    columns = {
        "user_id": repeat_for_items([impression.user_id for impression in impressions]),
        "rank": np.arange(len(list_indices)) - (lengths.cumsum() - lengths)[list_indices] + 1,
        "item_id": list(chain.from_iterable(impression.item_ids for impression in impressions)),
        "score": list(chain.from_iterable(result.scores for result in results)),
        "arm": repeat_for_items([impression.arm for impression in impressions]),
        "recommendation_id": repeat_for_items(
            [impression.id if is_tracked else None for impression in impressions]
        ),
    }
    return pl.DataFrame(columns, schema=COLUMN_TYPES)


@contextmanager
def _open_writer(path: Path | None) -> Iterator[RowWriter]:
    if path is None:
        yield _start_csv(sys.stdout.buffer)
        return
    with path.open("wb") as file:
        if path.suffix.lower() != ".parquet":
            yield _start_csv(file)
            return
        with ParquetWriter(file, pl.DataFrame(schema=COLUMN_TYPES).to_arrow().schema) as writer:
            yield lambda rows: writer.write_table(rows.to_arrow())


def _start_csv(file: IO[bytes]) -> RowWriter:
    write_header(COLUMN_TYPES, file)
    return partial(write_rows, output=file)
