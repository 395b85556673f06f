"""Converts the rows of an interactions file to events."""

import polars as pl

from armlane.data.events import EVENT_TYPE_BY_NAME
from armlane.data.limits import MAX_EVENT_VALUE
from armlane.data.placeholder_ids import PLACEHOLDER_IDS
from armlane.importing.column_mapping import is_mostly
from armlane.importing.column_reader import ColumnReader, is_rounded_id, is_unstorable, map_distinct
from armlane.importing.csv_format import unescape_formulas
from armlane.importing.number_parser import is_number
from armlane.importing.options import IGNORED_EVENT, ColumnRole, ImportOptions
from armlane.importing.rejections import RejectionReason, RowCheck
from armlane.importing.vocabulary import find_event_meaning, is_heading_kind, is_value_kind

SESSION_PREFIX = "session:"
"""Keeps the sessions of guests apart from users, who may be numbered in the same range."""
MAX_LISTED_EVENT_NAMES = 20

_ID_ROLES = (
    ColumnRole.USER,
    ColumnRole.SESSION,
    ColumnRole.ITEM,
    ColumnRole.ORDER,
    ColumnRole.EVENT_ID,
)
_ORDER_ROLES = (
    ColumnRole.USER,
    ColumnRole.SESSION,
    ColumnRole.TIME,
    ColumnRole.STATUS,
    ColumnRole.CANCELLED_AT,
)
"""An export may give these only on the first line of each order."""
_TEXT_ROLES = (
    ColumnRole.VALUE,
    ColumnRole.TIME,
    ColumnRole.TIME_OF_DAY,
    ColumnRole.EVENT,
    ColumnRole.QUANTITY,
    ColumnRole.PRICE,
    ColumnRole.STATUS,
    ColumnRole.CANCELLED_AT,
    ColumnRole.POSITIVE,
)
_TYPE_CODES = {name: event_type.value for name, event_type in EVENT_TYPE_BY_NAME.items()}
_UNKNOWN_EVENT = "unknown"
_MEANING = pl.col("meaning")


class EventParser:
    """Parses consecutive batches. A role's column holds its text, under the role's name."""

    def __init__(self, reader: ColumnReader, options: ImportOptions) -> None:
        self._reader = reader
        self._options = options
        self._roles = reader.mapping.indices
        self._event_meanings = {
            name.casefold(): meaning for name, meaning in options.event_meanings.items()
        }
        self._is_own_export = reader.mapping.is_own_export
        self._time_parser = reader.create_timestamp_parser(ColumnRole.TIME, options.date_order)
        self._unknown_event_names: dict[str, None] = {}
        self._previous_row: pl.DataFrame | None = None

    def parse_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Return the usable rows as events without grades."""
        batch = batch.with_columns(
            **{role.value: self._reader.select_ids(role) for role in _ID_ROLES},
            **{role.value: self._reader.select_text(role) for role in _TEXT_ROLES},
        )
        if self._is_own_export:
            batch = batch.with_columns(unescape_formulas(pl.col(*_ID_ROLES)))
        else:
            batch = self._identify_guests(self._fill_order_lines(batch))
        batch = self._classify_events(self._parse_numbers(batch))
        batch = self._reader.reject_rows(batch, self._create_checks())
        return batch.select(
            user_id="user",
            item_id="item",
            type=_MEANING.replace_strict(_TYPE_CODES, return_dtype=pl.UInt8),
            occurred_at=pl.col("occurred_at").fill_null(0),
            value=self._select_value(),
            quantity=pl.when(_MEANING != "rating").then(pl.col("unit_count").abs()),
            order_id=_select_storable(pl.col("order")),
            event_id=pl.when(self._is_own_export).then(_select_storable(pl.col("event_id"))),
            is_positive=pl.when(self._is_own_export).then(pl.col("positive") == "1"),
        )

    def _fill_order_lines(self, batch: pl.DataFrame) -> pl.DataFrame:
        if ColumnRole.ORDER not in self._roles or batch.is_empty():
            return batch
        batch = batch.with_columns(
            order=_select_unless_marker(batch["order"], ["missing", "missing_number"])
        )
        order = pl.col("order")
        order_number = (order != order.shift()).fill_null(True).cum_sum()
        # An order can continue from the previous batch.
        rows = batch if self._previous_row is None else pl.concat([self._previous_row, batch])
        rows = rows.with_columns(order_number=order_number)
        # A complete line does not inherit the cancellation of another line of its order.
        is_continuation = pl.col("status").is_null() & (
            pl.col("user").is_null() | pl.col("time").is_null() | (ColumnRole.STATUS in self._roles)
        )
        rows = rows.with_columns(
            pl.when(is_continuation)
            .then(pl.col(role).forward_fill().over("order_number"))
            .otherwise(pl.col(role))
            .alias(role)
            for role in _ORDER_ROLES
        ).drop("order_number")
        self._previous_row = rows.tail(1)
        return rows.tail(len(batch))

    def _identify_guests(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Replace a missing user by the session. `NA` can be an id, but not among numbers."""
        has_sessions = ColumnRole.SESSION in self._roles
        users = self._reader.get_sample_cells(ColumnRole.USER)
        known_users = [user for user in users if not is_value_kind(user, "missing")]
        if not has_sessions and not is_mostly(known_users, is_number, fraction=1):
            return batch
        marker_kinds = (
            ["missing", "missing_number"]
            if has_sessions and ColumnRole.ORDER in self._roles
            else ["missing"]
        )
        session = _select_unless_marker(batch["session"], ["missing"])
        if not is_heading_kind(self._reader.mapping.get_heading(ColumnRole.SESSION), "email"):
            session = SESSION_PREFIX + session
        return batch.with_columns(
            user=pl.coalesce(_select_unless_marker(batch["user"], marker_kinds), session)
        )

    def _parse_numbers(self, batch: pl.DataFrame) -> pl.DataFrame:
        create_parser = self._reader.create_number_parser
        times = batch["time"]
        if ColumnRole.TIME_OF_DAY in self._roles:
            dates = times.str.strip_suffix("T00:00:00")
            times = (dates + " " + batch["time_of_day"]).zip_with(~dates.str.contains(":"), times)
            times = times.fill_null(dates)
        return batch.with_columns(
            occurred_at=self._time_parser.parse_timestamps(times),
            number=create_parser(ColumnRole.VALUE).parse_numbers(batch["value"]),
            unit_count=create_parser(ColumnRole.QUANTITY).parse_numbers(batch["quantity"]),
            unit_price=create_parser(ColumnRole.PRICE).parse_amounts(batch["price"]),
        )

    def _classify_events(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Add the column `meaning`: the name of an event type, "ignore" or "unknown"."""
        batch = batch.with_columns(
            named=map_distinct(batch["event"], self._find_meaning, pl.String),
            is_cancelled=map_distinct(batch["status"], _is_cancelled_status, pl.Boolean),
        )
        named = pl.col("named")
        is_order = not {ColumnRole.QUANTITY, ColumnRole.ORDER}.isdisjoint(self._roles)
        meaning = named.fill_null("purchase" if is_order else "click")
        if self._has_rating_on_every_row(is_order=is_order):
            is_rated = pl.col("value").is_not_null() & ~named.is_in(["refund", "dismiss", "ignore"])
            meaning = pl.when(named.is_null() | is_rated).then(pl.lit("rating")).otherwise(meaning)
        elif ColumnRole.VALUE not in self._roles:
            meaning = meaning.replace("rating", "click")

        is_negative = pl.col("unit_count") < 0
        has_cancellation_date = pl.col("cancelled_at").str.contains("[1-9]")
        is_undone = pl.col("is_cancelled") | has_cancellation_date | is_negative
        batch = batch.with_columns(
            meaning=pl.when(is_negative & (meaning == "add_to_cart"))
            .then(pl.lit(IGNORED_EVENT))
            .when(is_undone & meaning.is_in(["purchase", "click", "rating"]))
            .then(pl.lit("refund"))
            .otherwise(meaning)
        )
        self._list_unknown_events(batch.filter(_MEANING == _UNKNOWN_EVENT)["event"])
        return batch

    def _has_rating_on_every_row(self, *, is_order: bool) -> bool:
        """Otherwise the event decides whether the value is a rating, an amount or nothing."""
        event_names = self._reader.get_sample_cells(ColumnRole.EVENT)
        if ColumnRole.VALUE not in self._roles or self._is_own_export:
            return False
        if "rating" in map(self._find_meaning, set(event_names)):
            return False
        return (
            ColumnRole.VALUE in self._options.columns
            or self._options.hit_threshold is not None
            or is_heading_kind(self._reader.mapping.get_heading(ColumnRole.VALUE), "rating")
            or not (event_names or is_order)
        )

    def _find_meaning(self, event_name: str) -> str:
        meaning = self._event_meanings.get(event_name.casefold())
        return meaning or find_event_meaning(event_name) or _UNKNOWN_EVENT

    def _list_unknown_events(self, event_names: pl.Series) -> None:
        new_names = event_names.unique(maintain_order=True).head(MAX_LISTED_EVENT_NAMES)
        self._unknown_event_names |= dict.fromkeys(new_names)
        listed_names = list(self._unknown_event_names)[:MAX_LISTED_EVENT_NAMES]
        options = " ".join(f"--event {f'{name}=TYPE'!r}" for name in listed_names)
        self._reader.rejections.hints[RejectionReason.UNKNOWN_EVENT] = (
            f"Pass {options}, where TYPE is one of {', '.join(EVENT_TYPE_BY_NAME)} or "
            f"{IGNORED_EVENT}; or pass --event-column none"
        )

    def _create_checks(self) -> list[RowCheck]:
        get_index = self._roles.get
        is_rating = _MEANING == "rating"
        return [
            RowCheck(RejectionReason.MISSING_USER, _is_missing_id(pl.col("user"))),
            RowCheck(RejectionReason.INVALID_USER, is_unstorable(pl.col("user"))),
            RowCheck(RejectionReason.MISSING_ITEM, _is_missing_id(pl.col("item"))),
            RowCheck(RejectionReason.INVALID_ITEM, is_unstorable(pl.col("item"))),
            RowCheck(
                RejectionReason.ROUNDED_ID,
                is_rounded_id(pl.col("user")) | is_rounded_id(pl.col("item")),
            ),
            RowCheck(
                RejectionReason.UNKNOWN_EVENT,
                _MEANING == _UNKNOWN_EVENT,
                get_index(ColumnRole.EVENT),
            ),
            RowCheck(
                RejectionReason.IGNORED_EVENT,
                _MEANING == IGNORED_EVENT,
                get_index(ColumnRole.EVENT),
            ),
            RowCheck(
                RejectionReason.INVALID_TIME,
                pl.col("time").is_not_null() & pl.col("occurred_at").is_null(),
                get_index(ColumnRole.TIME),
            ),
            RowCheck(RejectionReason.MISSING_VALUE, is_rating & pl.col("value").is_null()),
            RowCheck(
                RejectionReason.INVALID_VALUE,
                is_rating & _is_invalid_number("value", "number"),
                get_index(ColumnRole.VALUE),
            ),
            RowCheck(
                RejectionReason.INVALID_VALUE,
                (_MEANING == "purchase") & _is_invalid_number("quantity", "unit_count"),
                get_index(ColumnRole.QUANTITY),
            ),
            RowCheck(
                RejectionReason.ZERO_QUANTITY,
                (_MEANING == "purchase") & (pl.col("unit_count") == 0),
            ),
        ]

    def _select_value(self) -> pl.Expr:
        """Select a rating, or the amount of a purchase or a refund."""
        number = pl.col("number")
        if self._is_own_export:
            return number
        line_total = pl.col("unit_price") * pl.col("unit_count").fill_null(1)
        amount = pl.coalesce(line_total.round(6), number).abs()
        return (
            pl.when(_MEANING == "rating")
            .then(number)
            .when(_MEANING.is_in(["purchase", "refund"]) & (amount <= MAX_EVENT_VALUE))
            .then(amount)
        )


def _is_missing_id(ids: pl.Expr) -> pl.Expr:
    return ids.is_null() | ids.is_in(PLACEHOLDER_IDS)


def _is_cancelled_status(status: str) -> bool:
    return is_value_kind(status, "cancelled_status")


def _is_invalid_number(text_column: str, number_column: str) -> pl.Expr:
    is_valid = (pl.col(number_column).abs() <= MAX_EVENT_VALUE).fill_null(False)
    return pl.col(text_column).is_not_null() & ~is_valid


def _select_storable(text: pl.Expr) -> pl.Expr:
    return pl.when(~is_unstorable(text)).then(text)


def _select_unless_marker(ids: pl.Series, marker_kinds: list[str]) -> pl.Expr:
    """Select the column of `ids`, with null for a marker such as `NA`."""
    # No marker has a digit above 1, which leaves few ids to look up.
    candidates = ids.filter(~ids.str.contains(r"[2-9@]|\d\d") & (ids.str.len_bytes() < 16)).unique()
    markers = [text for text in candidates if any(is_value_kind(text, k) for k in marker_kinds)]
    column = pl.col(ids.name)
    return pl.when(~column.is_in(pl.Series(markers, dtype=pl.String).implode())).then(column)
