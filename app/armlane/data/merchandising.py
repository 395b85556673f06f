"""The rules that a request or a placement sets for a list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from armlane.data.filter_parser import FilterParser
from armlane.data.predicates import (
    MATCH_ALL,
    Condition,
    Predicate,
    bind_anchor,
    combine_predicates,
    iterate_conditions,
)
from armlane.data.properties import PropertyMap

PINNED_SOURCE = "pinned"
"""The source of a pinned position. It credits no arm, and does not train as a miss."""

type RuleDocument = Mapping[str, Any]
"""Rule fields as the HTTP API has validated them. The filters are not yet validated."""


class Boost(NamedTuple):
    predicate: Predicate
    multiplier: float


class Pin(NamedTuple):
    item_id: str
    position: int
    """Counted from 1."""


class PropertyReference(NamedTuple):
    name: str
    path: str
    """Its location in the request."""


@dataclass(frozen=True)
class ListRules:
    predicate: Predicate = MATCH_ALL
    boosts: Sequence[Boost] = ()
    pins: Sequence[Pin] = ()
    """Of the eligible pins for one position or one item, the first applies."""
    max_per_property: Mapping[str, int] = field(default_factory=dict)
    repeats: bool | None = None
    exclude_event_types: frozenset[str] | None = None
    """If given, it decides instead of `repeats`."""

    @property
    def needs_arrangement(self) -> bool:
        return bool(self.boosts or self.pins or self.max_per_property)

    @classmethod
    def from_document(cls, document: RuleDocument) -> Self:
        """Raise InputError if a filter is invalid."""
        parser = FilterParser()
        boosts = [
            Boost(parser.parse_filter(boost["filter"], f"boosts.{i}.filter"), boost["multiplier"])
            for i, boost in enumerate(document.get("boosts", ()))
        ]
        event_types = document.get("exclude_event_types")
        return cls(
            predicate=parser.parse_filter(document.get("filter", {}), "filter"),
            boosts=tuple(boosts),
            pins=tuple(Pin(**pin) for pin in document.get("pins", ())),
            max_per_property=document.get("max_per_property", {}),
            repeats=document.get("repeats"),
            exclude_event_types=None if event_types is None else frozenset(event_types),
        )

    def merge(self, later: ListRules) -> ListRules:
        """Return rules under which both hold. For the user's history, `later` decides if it can."""
        limits = {**self.max_per_property}
        for name, limit in later.max_per_property.items():
            limits[name] = min(limit, limits.get(name, limit))
        has_history_rule = later.repeats is not None or later.exclude_event_types is not None
        history_rules = later if has_history_rule else self
        return ListRules(
            predicate=combine_predicates(self.predicate, later.predicate),
            boosts=(*self.boosts, *later.boosts),
            pins=(*self.pins, *later.pins),
            max_per_property=limits,
            repeats=history_rules.repeats,
            exclude_event_types=history_rules.exclude_event_types,
        )

    def bind_anchor(self, anchor: PropertyMap) -> Self:
        """Replace the references to the anchor item with its values."""
        boosts = [
            Boost(bind_anchor(predicate, anchor), multiplier)
            for predicate, multiplier in self.boosts
        ]
        return replace(self, predicate=bind_anchor(self.predicate, anchor), boosts=tuple(boosts))

    def iterate_conditions(self) -> Iterator[Condition]:
        yield from iterate_conditions(self.predicate)
        for boost in self.boosts:
            yield from iterate_conditions(boost.predicate)

    def iterate_references(self) -> Iterator[PropertyReference]:
        """Yield every property that the rules read."""
        for condition in self.iterate_conditions():
            yield PropertyReference(condition.name, condition.path)
            if condition.anchor_reference:
                yield PropertyReference(condition.anchor_reference.name, condition.path)
        for name in self.max_per_property:
            yield PropertyReference(name, f"max_per_property.{name}")


NO_RULES = ListRules()


class RuleChange(NamedTuple):
    """An entry of the change log that replaces all stored rules of one placement."""

    placement: str
    rules: Sequence[RuleDocument]
    """`starts_at` and `ends_at` are Unix times."""
    reason: str | None
    changed_at: float
    log_sequence: int
