"""Reads a file that describes items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from armlane.data.limits import MAX_PROPERTIES_BYTES
from armlane.errors import InputError
from armlane.importing import movielens
from armlane.importing.column_mapping import ColumnMapping, HeaderMatcher
from armlane.importing.column_reader import ColumnReader
from armlane.importing.interaction_columns import create_header_matcher
from armlane.importing.item_grouping import ItemFields, group_items, trim_properties
from armlane.importing.item_parser import ItemParser
from armlane.importing.options import NO_COLUMN, ColumnRole, ImportOptions
from armlane.importing.readers import open_table
from armlane.importing.readers.base import TableReader
from armlane.importing.vocabulary import CATALOGUE_HEADINGS, is_heading_kind

_DESCRIPTIVE_ROLES = (ColumnRole.PUBLISHED_AT, ColumnRole.PARENT)
"""Their columns are also properties."""


@dataclass(frozen=True, kw_only=True)
class CatalogueContents:
    edits: list[ItemFields]
    """One for each item."""
    row_count: int
    notes: list[str]


class CatalogueFile:
    """Rows of item id, title, categories and other fields. Opening it reads only a sample.

    The columns in `property_headings` become properties; by default, all that have no role. That
    default imports none from a file that may hold orders, because they would describe customers.
    """

    def __init__(
        self, path: Path, options: ImportOptions, property_headings: Sequence[str] | None = None
    ) -> None:
        self.path = path
        self.reader = _open_reader(path, options)
        self._options = options
        self._property_headings = property_headings

    @property
    def describes_items(self) -> bool:
        """False for a file that only changes fields such as prices."""
        return not {ColumnRole.TITLE, ColumnRole.CATEGORIES}.isdisjoint(self.reader.mapping.indices)

    def read_items(self, *, are_empty_cells_cleared: bool = False) -> CatalogueContents:
        """Read the whole file. By default, an empty cell leaves its stored field unchanged."""
        parser = ItemParser(self.reader, self._options, self._find_property_columns())
        rows = pl.concat(self.reader.convert_batches(parser.parse_batch), how="diagonal")
        rows = rows.with_columns(is_variant=_has_variants(self.reader.mapping))
        notes = list(parser.notes)
        if privacy_risk := self._find_privacy_risk(
            rows["item_id"].drop_nulls().is_duplicated().any()
        ):
            notes.append(
                f"No properties are imported: {privacy_risk}. Name the columns with --properties."
            )
            rows = rows.drop(pl.selectors.starts_with("propert"))
        edits = group_items(rows, are_empty_cells_cleared=are_empty_cells_cleared)
        if trimmed_ids := [edit["item_id"] for edit in edits if trim_properties(edit)]:
            notes.append(
                f"The longest properties of {len(trimmed_ids):,} items, first {trimmed_ids[0]!r}, "
                f"are left out to stay within {MAX_PROPERTIES_BYTES:,} bytes."
            )
        return CatalogueContents(edits=edits, row_count=len(rows), notes=notes)

    def _find_property_columns(self) -> dict[int, str]:
        """Return the heading of each property column, by index."""
        mapping = self.reader.mapping
        header = mapping.header
        if self._property_headings is None:
            indices = mapping.unmapped_indices if header else []
            indices += [
                mapping.indices[role] for role in _DESCRIPTIVE_ROLES if role in mapping.indices
            ]
            return {index: header[index] for index in sorted(indices) if header[index]}
        for heading in self._property_headings:
            if heading not in header:
                raise InputError(f"--properties names {heading!r}; expected a heading in {header}")
        return {header.index(heading): heading for heading in self._property_headings}

    def _find_privacy_risk(self, has_repeated_items: bool) -> str | None:
        if self._property_headings is not None:
            return None
        if heading := _find_personal_heading(self.reader.mapping):
            return f"column {heading!r} may hold personal data"
        if has_repeated_items and not _has_variants(self.reader.mapping):
            return "an item has several rows, so the file may hold orders"
        return None


def is_catalogue(path: Path, options: ImportOptions) -> bool:
    """Return whether the file describes each item once, and has no column about users."""
    if ColumnRole.USER in options.columns:
        return False
    try:
        file = CatalogueFile(path, options)
    except InputError:
        return path.name in movielens.COLUMN_MAPPINGS
    mapping = file.reader.mapping
    has_users = create_header_matcher({}).is_header(mapping.header)
    if not file.describes_items or has_users or _find_personal_heading(mapping):
        return False
    item_ids = file.reader.get_sample_cells(ColumnRole.ITEM)
    return len(set(item_ids)) == len(item_ids) or _has_variants(mapping)


def _open_reader(path: Path, options: ImportOptions) -> ColumnReader:
    matcher = HeaderMatcher(
        rules=CATALOGUE_HEADINGS,
        required_roles=[[ColumnRole.ITEM]],
        column_options=options.columns,
        is_strict=False,
    )
    options = replace(options, encoding=options.encoding or movielens.ENCODINGS.get(path.name))
    table = open_table(path, options, matcher.is_header, is_flattened=False)
    mapping = movielens.COLUMN_MAPPINGS.get(path.name) or _map_columns(table, matcher)
    return ColumnReader(table, mapping)


def _map_columns(table: TableReader, matcher: HeaderMatcher) -> ColumnMapping:
    for role, option_value in matcher.column_options.items():
        if role not in CATALOGUE_HEADINGS and option_value != NO_COLUMN:
            raise InputError(f"{role.option_name} is {option_value!r}; a catalogue has no {role}")
    mapping = matcher.map_columns(table.sample)
    if mapping is None or ColumnRole.ITEM not in mapping.indices:
        raise InputError(
            f"{table.file.path}: no header names an item column. Name it with --item-column"
        )
    return mapping


def _find_personal_heading(mapping: ColumnMapping) -> str:
    """Return the first heading that suggests personal data, or ""."""
    personal_headings = (
        heading for heading in mapping.header if is_heading_kind(heading, "personal")
    )
    return next(personal_headings, mapping.get_heading(ColumnRole.USER))


def _has_variants(mapping: ColumnMapping) -> bool:
    return any(is_heading_kind(heading, "variant") for heading in mapping.header)
