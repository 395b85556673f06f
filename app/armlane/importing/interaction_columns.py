"""Maps the columns of an interactions file: by its header, or else by position and content."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from armlane.errors import InputError
from armlane.importing.column_mapping import (
    ColumnMapping,
    HeaderMatcher,
    count_cells,
    get_column_cells,
    is_mostly,
)
from armlane.importing.number_parser import is_number
from armlane.importing.options import NO_COLUMN, ColumnRole, ImportOptions
from armlane.importing.readers.base import TableRow
from armlane.importing.timestamp_parser import is_date
from armlane.importing.vocabulary import INTERACTION_HEADINGS, find_event_meaning, is_heading_kind

_ID_ROLES = (ColumnRole.USER, ColumnRole.ITEM)
_REQUIRED_ROLES = ((ColumnRole.USER, ColumnRole.SESSION), (ColumnRole.ITEM,))
_UNIX_TIME_PATTERN = re.compile(r"\d{9,}(\.\d+)?")
_RECENT_UNIX_TIME_PATTERN = re.compile(r"1[2-9]\d{8}(\d{3})?")
_RATING_PATTERN = re.compile(r"-?(\d{1,2}|100)([.,]\d+)?")
_DIGIT_PATTERN = re.compile(r"\d")


def create_header_matcher(column_options: Mapping[ColumnRole, str]) -> HeaderMatcher:
    if column_options.get(ColumnRole.VALUE) == NO_COLUMN:
        # A quantity is a value too, so only its own option can then select it.
        column_options = {ColumnRole.QUANTITY: NO_COLUMN, **column_options}
    return HeaderMatcher(
        rules=INTERACTION_HEADINGS, required_roles=_REQUIRED_ROLES, column_options=column_options
    )


def map_interaction_columns(sample: Sequence[TableRow], options: ImportOptions) -> ColumnMapping:
    """Return the mapping of the table that starts with `sample`. Raise if it is ambiguous."""
    matcher = create_header_matcher(options.columns)
    mapping = matcher.map_columns(sample)
    if mapping is None:
        return _map_by_position(sample, options.columns)

    mapping = replace(mapping, indices=_resolve_roles(mapping, options))
    for role in _ID_ROLES:
        if role not in mapping.indices:
            raise _create_missing_column_error(mapping.header, [role])
    value_roles = {ColumnRole.VALUE, ColumnRole.QUANTITY, ColumnRole.EVENT, ColumnRole.ORDER}
    if value_roles.isdisjoint(mapping.indices) and ColumnRole.VALUE not in options.columns:
        data_rows = [row for row in sample if row.line_number > mapping.header_line_number]
        _refuse_unmapped_ratings(mapping, data_rows)
    return mapping


def _resolve_roles(mapping: ColumnMapping, options: ImportOptions) -> dict[ColumnRole, int]:
    """Let a session stand in for the user, and decide whether quantities are graded."""
    indices = dict(mapping.indices)
    if ColumnRole.USER not in indices and ColumnRole.SESSION in indices:
        indices[ColumnRole.USER] = indices.pop(ColumnRole.SESSION)
    value_heading = mapping.get_heading(ColumnRole.VALUE)
    if options.hit_threshold is None:
        if create_header_matcher({}).has_heading(ColumnRole.QUANTITY, [value_heading]):
            indices[ColumnRole.QUANTITY] = indices.pop(ColumnRole.VALUE)
    elif ColumnRole.QUANTITY in indices and not value_heading:
        indices[ColumnRole.VALUE] = indices[ColumnRole.QUANTITY]
    return {role: indices[role] for role in ColumnRole if role in indices}


def _refuse_unmapped_ratings(mapping: ColumnMapping, data_rows: Sequence[TableRow]) -> None:
    """Ignoring ratings under an unknown heading would turn every low rating into a hit."""
    for index in mapping.unmapped_indices:
        heading = mapping.header[index]
        is_candidate = heading and not is_heading_kind(heading, "not_rating")
        if is_candidate and is_mostly(
            get_column_cells(data_rows, index), _RATING_PATTERN.fullmatch
        ):
            raise InputError(
                f"Column {heading!r} may hold ratings. Pass --value-column {heading!r} if it "
                f"does, or --value-column {NO_COLUMN} to count every row as a hit"
            )


def _map_by_position(
    sample: Sequence[TableRow], column_options: Mapping[ColumnRole, str]
) -> ColumnMapping:
    column_count = _infer_column_count(sample)
    if column_count < len(_ID_ROLES):
        raise InputError("No table was found; expected rows with at least a user and an item")
    has_id_numbers = all(column_options.get(role, "").isdecimal() for role in _ID_ROLES)
    if not has_id_numbers:
        _refuse_unknown_header(sample, column_count, column_options)

    indices = _parse_column_numbers(column_options, column_count)
    columns = {
        index: get_column_cells(sample, index)
        for index in range(column_count)
        if index not in indices.values()
    }
    inferred_indices = _infer_roles(columns, [role for role in _ID_ROLES if role not in indices])
    indices |= {role: i for role, i in inferred_indices.items() if role not in column_options}
    mapping = ColumnMapping(
        indices={role: indices[role] for role in ColumnRole if role in indices},
        column_count=column_count,
    )
    _refuse_uncertain_positions(mapping, columns, column_options)
    return mapping


def _infer_roles(
    columns: Mapping[int, Sequence[str]], missing_id_roles: Sequence[ColumnRole]
) -> dict[ColumnRole, int]:
    """Recognise dates and event names. The other columns are the ids, the value and the time."""
    indices: dict[ColumnRole, int] = {}
    other_indices = list(columns)
    for role, check in ((ColumnRole.TIME, is_date), (ColumnRole.EVENT, _is_event_name)):
        matches = [index for index in other_indices if is_mostly(columns[index], check)]
        if matches and len(other_indices) > len(missing_id_roles):
            indices[role] = matches[-1]
            other_indices.remove(matches[-1])
    indices |= zip(missing_id_roles, other_indices, strict=False)
    for index in other_indices[len(missing_id_roles) :]:
        is_numeric = is_mostly(columns[index], is_number)
        is_unix_time = is_mostly(columns[index], _UNIX_TIME_PATTERN.fullmatch)
        if is_numeric and not is_unix_time and ColumnRole.VALUE not in indices:
            indices[ColumnRole.VALUE] = index
        else:
            indices.setdefault(ColumnRole.TIME, index)
    return indices


def _is_event_name(cell: str) -> bool:
    """An id such as `stream-5` also contains an event's name."""
    return find_event_meaning(cell) is not None and not _DIGIT_PATTERN.search(cell)


def _refuse_uncertain_positions(
    mapping: ColumnMapping,
    inferred_columns: Mapping[int, Sequence[str]],
    column_options: Mapping[ColumnRole, str],
) -> None:
    indices = mapping.indices
    if not all(role in indices for role in _ID_ROLES):
        raise InputError("No table was found; expected rows with at least a user and an item")
    item_index = indices[ColumnRole.ITEM]
    time_index = indices.get(ColumnRole.TIME)
    item_cells = inferred_columns.get(item_index, [])
    is_item_time = is_mostly(item_cells, _RECENT_UNIX_TIME_PATTERN.fullmatch, fraction=1)
    if (
        is_item_time
        and mapping.column_count > len(_ID_ROLES)
        and (time_index or 0) <= item_index + 1
    ):
        raise InputError(
            f"There is no header, and column {item_index + 1} could hold items or times. Pass "
            f"--item-column {item_index + 1}, or --time-column {item_index + 1} --item-column N"
        )
    # In a log of clicks or events, a number is as likely a category or a price as a rating.
    is_event_log = ColumnRole.EVENT in indices or (time_index or item_index) < item_index
    is_value_uncertain = ColumnRole.VALUE in indices and is_event_log
    if ColumnRole.VALUE not in column_options and (mapping.unmapped_indices or is_value_uncertain):
        known_options = " ".join(
            f"{role.option_name} {index + 1}"
            for role, index in indices.items()
            if role is not ColumnRole.VALUE
        )
        raise InputError(
            f"There are {mapping.column_count} columns and no header. If this is their order, pass "
            f"{known_options} --value-column {NO_COLUMN}, or the number of a column of ratings"
        )


def _parse_column_numbers(
    column_options: Mapping[ColumnRole, str], column_count: int
) -> dict[ColumnRole, int]:
    """Return the column index of each role that an option numbers."""
    indices = {}
    for role, option_value in column_options.items():
        if option_value == NO_COLUMN:
            continue
        if not (option_value.isdecimal() and 1 <= int(option_value) <= column_count):
            raise InputError(
                f"{role.option_name} is {option_value!r}; expected a number from 1 to "
                f"{column_count}, because no header names both a user and an item column"
            )
        indices[role] = int(option_value) - 1
    return indices


def _refuse_unknown_header(
    sample: Sequence[TableRow], column_count: int, column_options: Mapping[ColumnRole, str]
) -> None:
    """Raise if the first row seems to be a header, whose columns could be in any order."""
    first_row, *other_rows = [row for row in sample if count_cells(row) >= column_count]
    matcher = create_header_matcher(column_options)
    missing_roles = [
        roles[0]
        for roles in _REQUIRED_ROLES
        if not any(matcher.has_heading(role, first_row.cells) for role in roles)
    ]
    if len(missing_roles) < len(_ID_ROLES) or _is_text_above_numbers(first_row.cells, other_rows):
        raise _create_missing_column_error(first_row.cells, missing_roles)


def _create_missing_column_error(header: Sequence[str], roles: Sequence[ColumnRole]) -> InputError:
    return InputError(
        f"The header {header} has no {' and no '.join(roles)} column. Pass "
        f"{' '.join(f'{role.option_name} HEADING' for role in roles)}, or number the user and "
        "item columns if that row is data. For a file of items, pass --catalogue"
    )


def _is_text_above_numbers(first_cells: Sequence[str], other_rows: Sequence[TableRow]) -> bool:
    if _DIGIT_PATTERN.search("".join(first_cells)):
        return False
    return any(
        is_mostly(get_column_cells(other_rows, index), _DIGIT_PATTERN.search, fraction=0.99)
        for index, cell in enumerate(first_cells)
        if cell
    )


def _infer_column_count(rows: Sequence[TableRow]) -> int:
    """Return the most frequent number of cells above 1, or 0. Rows of one cell are notes."""
    frequencies = Counter(count_cells(row) for row in rows)
    cell_counts = [cell_count for cell_count in frequencies if cell_count > 1]
    return max(cell_counts, key=lambda count: (frequencies[count], count), default=0)
