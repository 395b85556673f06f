"""Combines the rows of each item, and of its variants, into one edit."""

from math import inf
from typing import Any

import orjson
import polars as pl
from polars import selectors

from armlane.data.limits import MAX_PROPERTIES_BYTES
from armlane.importing.column_reader import map_distinct
from armlane.importing.vocabulary import is_heading_kind

type ItemFields = dict[str, Any]
"""An item's id and the fields to change, as `CatalogueLoader` takes them."""

PROPERTY_PREFIX = "property:"
NUMBER_PREFIX = "property_number:"
FLAG_PREFIX = "property_flag:"
"""The columns of a property's parsed numbers and booleans take precedence over its text."""

_MAX_EXACT_INTEGER = 2**53
_PLAIN_FIELDS = ("title", "categories", "hidden", "expires_at", "published_at")


def group_items(rows: pl.DataFrame, *, are_empty_cells_cleared: bool) -> list[ItemFields]:
    """A later row overrides with its non-empty cells, and a parent overrides its variants.

    Among variants, the lowest price counts, and one in stock keeps the item in stock.
    """
    if "parent" in rows:
        rows = _assign_variants(rows)
    items = rows.group_by("item_id", maintain_order=True).agg(
        _summarise_column(name) for name in rows.columns if name != "item_id"
    )
    flags = selectors.starts_with("is_published:", "is_in_stock:")
    if availability_flags := items.select(flags).columns:
        reasons = [~pl.col(name) for name in availability_flags]
        reasons += [pl.col("hidden")] if "hidden" in items else []
        items = items.with_columns(hidden=pl.max_horizontal(reasons))
    return [_create_edit(item, are_empty_cells_cleared) for item in items.iter_rows(named=True)]


def trim_properties(edit: ItemFields) -> bool:
    """Drop the longest properties until the rest can be stored. Return whether any were dropped."""
    properties = edit.get("properties", {})
    property_count = len(properties)
    while len(orjson.dumps(properties)) > MAX_PROPERTIES_BYTES:
        del properties[max(properties, key=lambda name: len(orjson.dumps(properties[name])))]
    return len(properties) < property_count


def _summarise_column(name: str) -> pl.Expr:
    column = pl.col(name)
    last_value = column.drop_nulls().last()
    if name.startswith(("is_in_stock:", FLAG_PREFIX)):
        variant_summary = column.max()
    elif name.startswith(NUMBER_PREFIX):
        is_price = is_heading_kind(name.removeprefix(NUMBER_PREFIX), "price")
        variant_summary = column.min() if is_price else column.max()
    else:
        return last_value
    return (
        pl.when(pl.col("is_variant").any()).then(variant_summary).otherwise(last_value).alias(name)
    )


def _assign_variants(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each variant the id of its parent, if the file has that, and order parents last."""
    parents = rows.filter(pl.col("parent").is_null())
    ids_by_reference = {
        reference: item_id
        for item_id, row_id in parents.select("item_id", "row_id").iter_rows()
        for reference in (item_id, f"id:{row_id}")
    }
    parent_ids = map_distinct(rows["parent"], ids_by_reference.get, pl.String)
    is_variant = parent_ids.is_not_null()
    return (
        rows.with_columns(
            item_id=parent_ids.fill_null(rows["item_id"]),
            is_variant=is_variant | pl.col("is_variant"),
            is_parent=~is_variant,
        )
        .drop_nulls("item_id")
        .sort("is_parent", maintain_order=True)
    )


def _create_edit(item: dict[str, Any], are_empty_cells_cleared: bool) -> ItemFields:
    properties = orjson.loads(item.get("properties") or "{}")
    for name, text in item.items():
        if name.startswith(PROPERTY_PREFIX) and (text is not None or are_empty_cells_cleared):
            heading = name.removeprefix(PROPERTY_PREFIX)
            properties[heading] = _get_property_value(item, heading)

    edit: ItemFields = {"item_id": item["item_id"]}
    for field in _PLAIN_FIELDS:
        if item.get(field) is not None:
            edit[field] = None if item[field] == inf else item[field]
        elif field in item and are_empty_cells_cleared:
            edit[field] = {"categories": [], "hidden": False}.get(field)
    if properties:
        edit["properties"] = properties
    return edit


def _get_property_value(item: dict[str, Any], heading: str) -> Any:
    if (number := item.get(NUMBER_PREFIX + heading)) is not None:
        return int(number) if number.is_integer() and abs(number) <= _MAX_EXACT_INTEGER else number
    flag = item.get(FLAG_PREFIX + heading)
    return item[PROPERTY_PREFIX + heading] if flag is None else flag
