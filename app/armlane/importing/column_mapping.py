"""Which column has which role, and how a header and the cells below it say so."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from armlane.errors import InputError
from armlane.importing.number_parser import is_number
from armlane.importing.options import NO_COLUMN, ColumnRole
from armlane.importing.readers.base import TableRow
from armlane.importing.timestamp_parser import is_date, is_time_of_day
from armlane.importing.vocabulary import (
    HeadingRule,
    HeadingRules,
    find_event_meaning,
    normalise_heading,
)

_UNIQUE_ROLES = (ColumnRole.USER, ColumnRole.ITEM, ColumnRole.VALUE)
"""Two equally good columns for one of these are ambiguous. Other roles take the first."""
_CELL_CHECKS: Mapping[ColumnRole, Callable[[str], bool]] = {
    ColumnRole.ITEM: lambda cell: not (is_date(cell) and ":" in cell),
    ColumnRole.TIME: lambda cell: not is_time_of_day(cell),
    ColumnRole.PUBLISHED_AT: lambda cell: is_date(cell) or is_number(cell),
    ColumnRole.CANCELLED_AT: lambda cell: is_date(cell) or is_number(cell),
    ColumnRole.QUANTITY: lambda cell: any(map(str.isdigit, cell)),
}


@dataclass(frozen=True, kw_only=True)
class ColumnMapping:
    """The layout of one table."""

    indices: Mapping[ColumnRole, int]
    """The column index of each role that the table has."""
    column_count: int
    header: list[str] = field(default_factory=list)
    """Empty if the table has no header."""
    header_line_number: int = 0

    @property
    def unmapped_indices(self) -> list[int]:
        mapped_indices = set(self.indices.values())
        return [index for index in range(self.column_count) if index not in mapped_indices]

    @property
    def is_own_export(self) -> bool:
        """Whether the table is the output of `armlane export feedback`."""
        return {ColumnRole.EVENT_ID, ColumnRole.POSITIVE} <= self.indices.keys()

    def get_heading(self, role: ColumnRole) -> str:
        """Return the heading of `role`, or "" if the table has no header or no such column."""
        if self.header and role in self.indices:
            return self.header[self.indices[role]]
        return ""

    def describe_columns(self) -> str:
        description = ", ".join(
            f"{role} from {self._describe_column(index)}" for role, index in self.indices.items()
        )
        other_columns = [self._describe_column(index) for index in self.unmapped_indices]
        if other_columns:
            description += f"; other columns: {', '.join(other_columns)}"
        return description

    def _describe_column(self, index: int) -> str:
        return repr(self.header[index]) if self.header else f"column {index + 1}"


@dataclass(frozen=True, kw_only=True)
class HeaderMatcher:
    """Finds columns by heading: the one that a column option names, or else a usual one."""

    rules: HeadingRules
    required_roles: Sequence[Sequence[ColumnRole]]
    """A header has one role of each group."""
    column_options: Mapping[ColumnRole, str]
    is_strict: bool = True
    """Whether to raise for an ambiguity."""

    def is_header(self, cells: Sequence[str]) -> bool:
        return all(
            any(self.has_heading(role, cells) for role in roles) for roles in self.required_roles
        )

    def has_heading(self, role: ColumnRole, cells: Sequence[str]) -> bool:
        if role in self.column_options:
            return bool(_find_named_columns(self.column_options[role], cells))
        return any(True for _ in self._match_rules(role, cells))

    def map_columns(self, sample: Sequence[TableRow]) -> ColumnMapping | None:
        """Return the mapping of the first header in `sample`, or None if there is none."""
        for row_index, row in enumerate(sample):
            if self.is_header(row.cells):
                return ColumnMapping(
                    indices=self._assign_roles(row.cells, sample[row_index + 1 :]),
                    column_count=count_cells(row),
                    header=row.cells,
                    header_line_number=row.line_number,
                )
        return None

    def _assign_roles(
        self, header: Sequence[str], data_rows: Sequence[TableRow]
    ) -> dict[ColumnRole, int]:
        indices = {}
        for role, option_value in self.column_options.items():
            if named_indices := _find_named_columns(option_value, header):
                indices[role] = named_indices[0]
            elif option_value != NO_COLUMN:
                raise InputError(
                    f"{role.option_name} is {option_value!r}; expected a heading in {header}"
                )
        for role in self.rules:
            if role in self.column_options:
                continue
            candidates = self._find_candidates(role, header, data_rows, set(indices.values()))
            if len(candidates) > 1 and role in _UNIQUE_ROLES and self.is_strict:
                choices = " or ".join(f"{role.option_name} {header[i]!r}" for i in candidates)
                raise InputError(f"Several columns could hold the {role}. Pass {choices}")
            if candidates:
                indices[role] = candidates[0]
        return {role: indices[role] for role in ColumnRole if role in indices}

    def _find_candidates(
        self,
        role: ColumnRole,
        header: Sequence[str],
        data_rows: Sequence[TableRow],
        assigned_indices: set[int],
    ) -> list[int]:
        """Return the best columns whose cells fit the role. An empty column is the last resort."""
        empty_indices: list[int] = []
        for rule, matching_indices in self._match_rules(role, header):
            indices = []
            for index in matching_indices:
                cells = get_column_cells(data_rows, index)
                if index in assigned_indices:
                    continue
                if not cells:
                    empty_indices.append(index)
                elif _has_expected_content(role, rule, cells):
                    indices.append(index)
            # Guests leave the user column empty, and its first rows may all be theirs.
            if role is ColumnRole.USER:
                indices = indices or empty_indices
            if indices:
                # Of "Customer" and "Customer ID", the second holds the id.
                return [
                    i for i in indices if normalise_heading(header[i]).endswith("id")
                ] or indices
        return [] if role is ColumnRole.ORDER else empty_indices[:1]

    def _match_rules(
        self, role: ColumnRole, header: Sequence[str]
    ) -> Iterator[tuple[HeadingRule, list[int]]]:
        """Yield each matching rule and its columns: by whole name, then by nested name."""
        for max_depth in (None, 2, 1):
            if max_depth and not any("." in heading for heading in header):
                return
            names = [_normalise_nested_name(heading, max_depth) for heading in header]
            for rule in self.rules[role]:
                pattern = re.compile(rule.heading)
                if indices := [i for i, name in enumerate(names) if pattern.fullmatch(name)]:
                    yield rule, indices


def get_column_cells(rows: Sequence[TableRow], index: int) -> list[str]:
    """Return the cells of one column that are not empty."""
    return [row.cells[index] for row in rows if index < len(row.cells) and row.cells[index]]


def is_mostly(cells: Sequence[str], check: Callable[[str], object], fraction: float = 0.5) -> bool:
    """Return whether there are cells, and at least `fraction` of them pass `check`."""
    return bool(cells) and sum(1 for cell in cells if check(cell)) >= fraction * len(cells)


def count_cells(row: TableRow) -> int:
    """Return the number of cells, without trailing empty ones."""
    return max(number for number, cell in enumerate(row.cells, start=1) if cell)


def _has_expected_content(role: ColumnRole, rule: HeadingRule, cells: Sequence[str]) -> bool:
    match rule.content:
        case None:
            return is_mostly(cells, _CELL_CHECKS.get(role, bool))
        case "event":
            return any(map(find_event_meaning, cells))
        case "text":
            return not is_mostly(cells, is_number)
        case pattern:
            return is_mostly(cells, re.compile(pattern).fullmatch)


def _normalise_nested_name(heading: str, max_depth: int | None) -> str:
    """Keep the last `max_depth` parts of a name such as `properties.product.id`."""
    return normalise_heading("".join(heading.split(".")[-max_depth:]) if max_depth else heading)


def _find_named_columns(option_value: str, header: Sequence[str]) -> list[int]:
    expected_heading = option_value.strip().casefold()
    # A number is a column number, and must not match a cell of data with the same digits.
    if expected_heading.isdecimal() or option_value == NO_COLUMN:
        return []
    return [index for index, heading in enumerate(header) if heading.casefold() == expected_heading]
