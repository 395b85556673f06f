"""Reads a file of past interactions."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np
import polars as pl

from armlane.data.event_batch import EventBatch
from armlane.data.event_columns import EventColumns
from armlane.data.events import EVENT_TYPE_BY_NAME, HIT_GRADE, EventType, compute_grade
from armlane.errors import InputError
from armlane.importing.column_reader import ColumnReader, rank_ids
from armlane.importing.event_parser import EventParser
from armlane.importing.interaction_columns import create_header_matcher, map_interaction_columns
from armlane.importing.options import ColumnRole, ImportOptions
from armlane.importing.readers import open_table
from armlane.importing.readers.input_file import ProgressCallback
from armlane.importing.vocabulary import is_heading_kind, normalise_heading

_BINARY_HIT_THRESHOLD = 1.0
_FIVE_STAR_HIT_THRESHOLD = 4.0
_MAX_STARS = 5.0
_TYPES_OF_INTEREST = [
    event_type.value
    for event_type in (EventType.VIEW, EventType.CLICK, EventType.ADD_TO_CART, EventType.PURCHASE)
]
_IS_RATING = pl.col("type") == EventType.RATING.value


class InteractionFile:
    """Rows of user, item and optional details of an event. Opening it reads only a sample."""

    def __init__(self, path: Path, options: ImportOptions) -> None:
        self.path = path
        self.reader = _open_reader(path, options)
        self._options = options
        self._ratings = _RatingRange()
        self._has_unrated_interest = False

    def read_frames(self, on_progress: ProgressCallback | None = None) -> Iterator[pl.DataFrame]:
        """Yield the usable rows in file order. `grade_events` completes them."""
        parser = EventParser(self.reader, self._options)
        for frame in self.reader.convert_batches(parser.parse_batch, on_progress):
            self._ratings.add_values(frame.select(pl.col("value").filter(_IS_RATING)).to_series())
            self._has_unrated_interest |= frame["type"].is_in(_TYPES_OF_INTEREST).any()
            yield frame

    def has_interest(self, hit_threshold: float | None) -> bool:
        """Return whether the rows that were read include a hit or a view."""
        has_high_rating = hit_threshold is not None and self._ratings.maximum >= hit_threshold
        return self._has_unrated_interest or has_high_rating

    def read_events(self) -> EventBatch:
        """Return all usable rows in file order, with ids indexed in sorted order."""
        frame = grade_events(pl.concat(self.read_frames()), self.get_hit_threshold())
        user_ids = frame["user_id"].unique().sort()
        item_ids = frame["item_id"].unique().sort()
        events = EventColumns(
            user_indices=rank_ids(frame["user_id"]).to_numpy().astype(np.int32),
            item_indices=rank_ids(frame["item_id"]).to_numpy().astype(np.int32),
            event_types=frame["type"].to_numpy(writable=True),
            grades=frame["grade"].to_numpy().astype(np.float32),
            is_attributed=np.zeros(len(frame), bool),
            timestamps=frame["occurred_at"].to_numpy(writable=True),
        )
        return EventBatch(user_ids=user_ids.to_list(), item_ids=item_ids.to_list(), events=events)

    def get_hit_threshold(self, installation_threshold: float | None = None) -> float | None:
        """Return the lowest rating that is a hit, or None if there are no ratings.

        It is inferred from the values, so call this after reading them. `installation_threshold`
        is that of the previous import of ratings.
        """
        ratings = self._ratings
        heading = self.reader.mapping.get_heading(ColumnRole.VALUE)
        if ratings.minimum > ratings.maximum:
            return None
        if self._options.hit_threshold is not None:
            return self._options.hit_threshold
        if self.reader.mapping.is_own_export:
            return installation_threshold or _FIVE_STAR_HIT_THRESHOLD
        if ratings.is_five_star and normalise_heading(heading) != "weight":
            return _FIVE_STAR_HIT_THRESHOLD
        # Low ratings alone do not reveal their scale: a file of ones may be all hits or all misses.
        is_below_scale = ratings.minimum > 0 and ratings.maximum < (installation_threshold or 0)
        if is_below_scale and is_heading_kind(heading, "rating"):
            return installation_threshold
        if ratings.is_binary and not is_below_scale:
            return _BINARY_HIT_THRESHOLD
        raise InputError(
            f"The values in {self.path} range from {ratings.minimum:g} to {ratings.maximum:g}, so "
            "their scale is unknown. Pass the lowest value that is a hit with --hit-threshold"
        )


def grade_events(events: pl.DataFrame, hit_threshold: float | None) -> pl.DataFrame:
    """Add the column `grade`, as `compute_grade` defines it."""
    grades_by_type = {
        event_type.value: compute_grade(name, value=None, hit_threshold=0)
        for name, event_type in EVENT_TYPE_BY_NAME.items()
    }
    rating_grade = pl.col("value") - (hit_threshold or 0) + HIT_GRADE
    # An export says which ratings were hits, and its ratings may have had several thresholds.
    is_positive = pl.col("is_positive")
    is_contradicted = is_positive != (rating_grade >= HIT_GRADE)
    grade = (
        pl.when(_IS_RATING & is_contradicted)
        .then(is_positive * HIT_GRADE)
        .when(_IS_RATING)
        .then(rating_grade)
        .otherwise(pl.col("type").replace_strict(grades_by_type, return_dtype=pl.Float64))
    )
    return events.with_columns(grade=grade).drop("is_positive")


def _open_reader(path: Path, options: ImportOptions) -> ColumnReader:
    is_header = create_header_matcher(options.columns).is_header
    table = open_table(path, options, is_header, is_flattened=True)
    sample = table.sample  # Outside the try block, because its errors already name the file.
    try:
        mapping = map_interaction_columns(sample, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return ColumnReader(table, mapping)


@dataclass
class _RatingRange:
    """A summary of the ratings read so far, from which their scale is inferred."""

    minimum: float = inf
    maximum: float = -inf
    is_binary: bool = True

    @property
    def is_five_star(self) -> bool:
        return self.minimum >= 0 and _FIVE_STAR_HIT_THRESHOLD <= self.maximum <= _MAX_STARS

    def add_values(self, ratings: pl.Series) -> None:
        values = ratings.to_numpy()
        self.minimum = float(values.min(initial=self.minimum))
        self.maximum = float(values.max(initial=self.maximum))
        self.is_binary = self.is_binary and bool(((values == 0) | (values == 1)).all())
