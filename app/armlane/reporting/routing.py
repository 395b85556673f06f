"""The hypothetical routings that `armlane evaluate --routing` takes."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl

from armlane.errors import InputError

EXAMPLE_ROUTING = "device=mobile: mf; ease=0.8, popularity=0.2"
SHARE_SUM_TOLERANCE = 0.011
"""Accepts shares that were rounded to two decimals, such as three times 0.33."""


@dataclass(frozen=True)
class RoutingRule:
    conditions: dict[str, str]
    """The values that a request's context must have."""
    shares: dict[str, float]

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse `[KEY=VALUE, ...:] ARM[=SHARE], ...`. Raise ValueError if it is invalid."""
        conditions_text, _, shares_text = text.rpartition(":")
        return cls(
            conditions=_parse_assignments(conditions_text.lower()),
            shares=_parse_shares(shares_text),
        )

    def matches_context(self, context: str) -> bool:
        return self.conditions.items() <= dict(parse_qsl(context)).items()


@dataclass(frozen=True)
class Routing:
    """Rules of which the first that matches applies. The last has no conditions."""

    rules: list[RoutingRule]

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse rules that are separated by semicolons, as in `EXAMPLE_ROUTING`."""
        try:
            rules = [RoutingRule.from_text(rule_text) for rule_text in text.split(";")]
        except ValueError as error:
            raise InputError(f"--routing {text!r} {error}") from None
        if rules[-1].conditions:
            raise InputError(f"--routing {text!r} must end with a rule that has no conditions")
        return cls(rules)

    def get_shares(self, context: str) -> dict[str, float]:
        return next(rule.shares for rule in self.rules if rule.matches_context(context))


def _parse_assignments(text: str) -> dict[str, str]:
    """Parse `NAME[=VALUE], ...`. A missing value is an empty string."""
    values: dict[str, str] = {}
    for assignment in filter(str.strip, text.split(",")):
        name, _, value = (token.strip() for token in assignment.partition("="))
        if name in values:
            raise ValueError(f"repeats the name {name!r}; expected each name once in a rule")
        values[name] = value
    return values


def _parse_shares(text: str) -> dict[str, float]:
    """Return shares that sum to exactly 1. A missing share is 1."""
    message = f"needs positive shares that add up to 1, as in {EXAMPLE_ROUTING!r}"
    share_texts = _parse_assignments(text)
    try:
        shares = {arm: float(share or 1) for arm, share in share_texts.items()}
    except ValueError:
        raise ValueError(message) from None
    total = sum(shares.values())
    if not (abs(total - 1) < SHARE_SUM_TOLERANCE and min(shares.values()) > 0):
        raise ValueError(message)
    return {arm: share / total for arm, share in shares.items()}
