"""Converts the rows of a catalogue to the fields of items."""

import re
from collections.abc import Iterator, Mapping
from math import inf

import orjson
import polars as pl

from armlane.data.limits import MAX_CATEGORY_COUNT, MAX_TEXT_LENGTH, validate_properties
from armlane.errors import InputError
from armlane.importing import movielens
from armlane.importing.column_reader import (
    ColumnReader,
    is_rounded_id,
    is_unstorable,
    map_distinct,
    select_column,
)
from armlane.importing.item_grouping import FLAG_PREFIX, NUMBER_PREFIX, PROPERTY_PREFIX
from armlane.importing.number_parser import NumberParser
from armlane.importing.options import ColumnRole, ImportOptions
from armlane.importing.rejections import RejectionReason, RowCheck
from armlane.importing.vocabulary import is_heading_kind, is_value_kind, normalise_heading

_NEVER_EXPIRES = r"\b9999\b"
"""The year 9999 is the conventional way to write "never"."""
_MIN_TIMESTAMP = 1e8
"""A smaller number is a year or a duration rather than a Unix time."""
_FLAG_KINDS = {
    "published": ("is_published", True),
    "unpublished": ("is_published", False),
    "in_stock": ("is_in_stock", True),
    "sold_out": ("is_in_stock", False),
}
"""For each kind of heading: the field that it sets, and what a true cell sets it to."""


class ItemParser:
    """Parses batches into rows for `group_items`. A field that the file lacks has no column."""

    def __init__(
        self, reader: ColumnReader, options: ImportOptions, property_columns: Mapping[int, str]
    ) -> None:
        self.notes: list[str] = []
        self._reader = reader
        self._roles = reader.mapping.indices
        self._property_columns = property_columns
        self._time_parsers = {
            role: reader.create_timestamp_parser(role, options.date_order)
            for role in (ColumnRole.EXPIRES_AT, ColumnRole.PUBLISHED_AT)
            if role in self._roles
        }
        self._suggest_item_column()

    def parse_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        fields = [
            self._reader.select_ids(ColumnRole.ITEM).alias("item_id"),
            *self._select_text_fields(),
            *self._parse_flags(batch),
            *self._parse_times(batch),
            *self._parse_properties(batch),
            *self._select_parent_fields(),
        ]
        batch = batch.with_columns(fields)
        return self._reader.reject_rows(batch, list(self._create_checks(batch))).drop(
            "line", "cells"
        )

    def _select_text_fields(self) -> Iterator[pl.Expr]:
        if ColumnRole.TITLE in self._roles:
            yield self._reader.select_text(ColumnRole.TITLE).alias("title")
        if ColumnRole.CATEGORIES in self._roles:
            yield self._select_categories().alias("categories")
        if self._reader.table.file.path.name == movielens.ML_100K_FILE_NAME:
            yield movielens.select_genres().alias("categories")

    def _select_categories(self) -> pl.Expr:
        text = self._reader.select_text(ColumnRole.CATEGORIES)
        # A list as Python or JSON writes it.
        listed_names = text.str.extract_all(r"""'[^']*'|"[^"]*\"""").list.eval(
            pl.element().str.slice(1).str.head(-1)
        )
        separator = self._infer_category_separator()
        split_names = text.str.extract_all(rf"(?:\\,|[^|{separator}])+")
        is_list = text.str.contains(r"""^\[\s*(['"].*)?\]$""")
        names = pl.when(is_list).then(listed_names).otherwise(split_names)
        name = pl.element().str.strip_chars().str.replace_all(r"\,", ",", literal=True)
        return names.list.eval(name.filter(name != ""))

    def _infer_category_separator(self) -> str:
        """A comma can be part of a name, so it separates only under a plural heading."""
        sample_text = "".join(self._reader.get_sample_cells(ColumnRole.CATEGORIES))
        if "|" in sample_text or self._reader.table.has_native_lists:
            return "|"
        if ";" in re.sub(r"&#?\w+;", "", sample_text):
            return ";"
        heading = self._reader.mapping.get_heading(ColumnRole.CATEGORIES)
        return "," if is_heading_kind(heading, "list") else "|"

    def _parse_flags(self, batch: pl.DataFrame) -> Iterator[pl.Series]:
        """Yield `hidden`, and a column `FIELD:INDEX` for each other column about availability."""
        if ColumnRole.HIDDEN in self._roles:
            texts = _get_texts(batch, self._roles[ColumnRole.HIDDEN])
            yield map_distinct(texts, _parse_boolean, pl.Boolean).alias("hidden")
        for index, heading in enumerate(self._reader.mapping.header):
            for kind, (field, is_direct) in _FLAG_KINDS.items():
                if is_heading_kind(heading, kind):
                    parse_flag = _parse_availability if is_direct else _parse_boolean
                    flags = map_distinct(_get_texts(batch, index), parse_flag, pl.Boolean)
                    if flags.count():
                        yield (flags if is_direct else ~flags).alias(f"{field}:{index}")

    def _parse_times(self, batch: pl.DataFrame) -> Iterator[pl.Series]:
        if ColumnRole.EXPIRES_AT in self._roles:
            texts = _get_texts(batch, self._roles[ColumnRole.EXPIRES_AT])
            is_never = texts.str.contains(_NEVER_EXPIRES).fill_null(False)
            parser = self._time_parsers[ColumnRole.EXPIRES_AT]
            times = parser.parse_timestamps(texts.set(is_never, None))
            yield times.set(is_never, inf).alias("expires_at")
        if ColumnRole.PUBLISHED_AT in self._time_parsers:
            texts = _get_texts(batch, self._roles[ColumnRole.PUBLISHED_AT])
            try:
                times = self._time_parsers[ColumnRole.PUBLISHED_AT].parse_timestamps(texts)
            except InputError as error:
                # The catalogue is usable without these dates, which also remain a property.
                self.notes.append(f"Publication dates are not applied: {error}.")
                del self._time_parsers[ColumnRole.PUBLISHED_AT]
            else:
                is_incomplete = (times.abs() < _MIN_TIMESTAMP).fill_null(False)
                yield times.set(is_incomplete, None).alias("published_at")

    def _parse_properties(self, batch: pl.DataFrame) -> Iterator[pl.Series]:
        if ColumnRole.PROPERTIES in self._roles:
            yield _get_texts(batch, self._roles[ColumnRole.PROPERTIES]).alias("properties")
        for heading, index in {name: i for i, name in self._property_columns.items()}.items():
            texts = _get_texts(batch, index)
            yield texts.alias(PROPERTY_PREFIX + heading)
            if is_heading_kind(heading, "price") or is_heading_kind(heading, "stock"):
                parser = NumberParser(self._reader.get_sample_column(index))
                yield parser.parse_amounts(texts).alias(NUMBER_PREFIX + heading)
            elif any(is_heading_kind(heading, kind) for kind in _FLAG_KINDS):
                is_count = texts.str.contains(r"[2-9-]|\d\d").fill_null(False)
                flags = map_distinct(texts.set(is_count, None), _parse_boolean, pl.Boolean)
                yield flags.alias(FLAG_PREFIX + heading)

    def _select_parent_fields(self) -> Iterator[pl.Expr]:
        """A variant names its parent by item id or, as `id:44`, by the column `ID`."""
        if ColumnRole.PARENT in self._roles:
            yield self._reader.select_text(ColumnRole.PARENT).alias("parent")
            index = self._find_id_column()
            yield (pl.lit(None, pl.String) if index is None else select_column(index)).alias(
                "row_id"
            )

    def _find_id_column(self) -> int | None:
        headings = [normalise_heading(heading) for heading in self._reader.mapping.header]
        return headings.index("id") if "id" in headings else None

    def _suggest_item_column(self) -> None:
        index = self._find_id_column()
        if index is not None and index != self._roles[ColumnRole.ITEM]:
            heading = self._reader.mapping.header[index]
            self._reader.rejections.hints[RejectionReason.MISSING_ITEM] = (
                f"Their {self._reader.mapping.get_heading(ColumnRole.ITEM)!r} is empty. To "
                f"identify all items by {heading!r}, pass --item-column {heading}"
            )

    def _create_checks(self, batch: pl.DataFrame) -> Iterator[RowCheck]:
        select_text = self._reader.select_text
        item_index = self._roles[ColumnRole.ITEM]
        # In an order history, a row without a user is a stock correction, and has no real title.
        if ColumnRole.USER in self._roles:
            yield RowCheck(RejectionReason.MISSING_USER, select_text(ColumnRole.USER).is_null())
        yield RowCheck(RejectionReason.TOTAL_ROW, self._select_total_rows(batch))
        is_variant = select_text(ColumnRole.PARENT).is_not_null()
        yield RowCheck(RejectionReason.MISSING_ITEM, pl.col("item_id").is_null() & ~is_variant)
        yield RowCheck(RejectionReason.INVALID_ITEM, is_unstorable(pl.col("item_id")), item_index)
        yield RowCheck(RejectionReason.ROUNDED_ID, is_rounded_id(pl.col("item_id")), item_index)
        # A single cell in a wider table is most likely a note below it.
        if self._reader.mapping.column_count > 1:
            is_alone = pl.col("cells").list.join("").str.strip_chars() == select_text(
                ColumnRole.ITEM
            )
            yield RowCheck(RejectionReason.ID_ONLY, is_alone)

        for reason, is_rejected in self._list_field_faults(batch):
            yield RowCheck(reason, is_rejected, item_index)

    def _select_total_rows(self, batch: pl.DataFrame) -> pl.Expr:
        """A total has a label in place of an id, and no title, or no id and that label as title."""
        item_id = pl.col("item_id")
        title = self._reader.select_text(ColumnRole.TITLE)
        labels = batch.with_columns(
            label=pl.when(item_id.is_null()).then(title).when(title.is_null()).then(item_id)
        )["label"]
        labels = labels.set(labels.str.contains(r"\d").fill_null(False), None)
        return pl.lit(map_distinct(labels, lambda text: is_value_kind(text, "total"), pl.Boolean))

    def _list_field_faults(self, batch: pl.DataFrame) -> Iterator[tuple[RejectionReason, pl.Expr]]:
        select_text = self._reader.select_text
        if "title" in batch:
            yield RejectionReason.INVALID_TEXT, is_unstorable(pl.col("title"), MAX_TEXT_LENGTH)
        if "categories" in batch:
            categories = pl.col("categories").list
            has_invalid_name = categories.eval(is_unstorable(pl.element(), MAX_TEXT_LENGTH))
            yield RejectionReason.INVALID_TEXT, has_invalid_name.list.any()
            yield RejectionReason.TOO_MANY_CATEGORIES, categories.len() > MAX_CATEGORY_COUNT
        if "hidden" in batch:
            has_text = select_text(ColumnRole.HIDDEN).is_not_null()
            yield RejectionReason.INVALID_HIDDEN_FLAG, has_text & pl.col("hidden").is_null()
        if "expires_at" in batch:
            has_text = select_text(ColumnRole.EXPIRES_AT).is_not_null()
            yield RejectionReason.INVALID_TIME, has_text & pl.col("expires_at").is_null()
            yield RejectionReason.INCOMPLETE_EXPIRY, pl.col("expires_at") < _MIN_TIMESTAMP
        if "properties" in batch:
            faults = map_distinct(batch["properties"], _find_properties_fault, pl.String)
            for reason in (
                RejectionReason.INVALID_PROPERTIES,
                RejectionReason.OVERSIZED_PROPERTIES,
            ):
                yield reason, pl.lit(faults == reason.name)


def _get_texts(batch: pl.DataFrame, index: int) -> pl.Series:
    return batch.select(select_column(index)).to_series()


def _parse_boolean(text: str) -> bool | None:
    if is_value_kind(text, "true"):
        return True
    return False if is_value_kind(text, "false") else None


def _parse_availability(text: str) -> bool | None:
    if is_value_kind(text, "unavailable"):
        return False
    return True if is_value_kind(text, "available") else _parse_boolean(text)


def _find_properties_fault(text: str) -> str | None:
    """Return the name of a `RejectionReason`, or None if `text` is a storable JSON object."""
    try:
        properties = orjson.loads(text)
    except orjson.JSONDecodeError:
        properties = None
    if not isinstance(properties, dict):
        return RejectionReason.INVALID_PROPERTIES.name
    try:
        validate_properties(properties)
    except ValueError:
        return RejectionReason.OVERSIZED_PROPERTIES.name
    return None
