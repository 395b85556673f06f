"""Reward metrics: pure functions from one user's events to a reward.

A metric gives each event a score. A user's reward is the total of those scores, clipped to
[0, 1], because the sequential tests need bounded rewards. Storage keeps one unclipped total for
each user and metric, and one `MetricStatistics` for each arm and metric, and knows no formula.

To add a metric, subclass `RewardMetric` and list it in `MetricName` and `METRICS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, Literal, NamedTuple, Self, override

# Not a `type` statement, which would turn it into a named schema in the OpenAPI document.
MetricName = Literal["hit", "value", "conversion", "revenue"]

CAPPED_METRIC_NAMES = ("value", "revenue")
"""The metrics that need a cap to be an experiment's goal."""
MAX_SCORE = 1e100
"""Keeps a total finite, however small the cap is."""


class RewardEvent(NamedTuple):
    """The fields of a feedback event that metrics read."""

    type: str
    value: float | None
    is_hit: bool
    team_sign: int = 0
    """1 if the first of two interleaved arms picked the item, -1 if the second did, or else 0."""


@dataclass(frozen=True, slots=True)
class MetricStatistics:
    """Sufficient statistics of the rewards of a group of users. Disjoint groups add up."""

    count: int = 0
    sum: float = 0.0
    sum_squares: float = 0.0

    @classmethod
    def from_reward_change(cls, previous_reward: float, reward: float) -> Self:
        """Return the increment for a change in the reward of a user who is already counted."""
        return cls(sum=reward - previous_reward, sum_squares=reward**2 - previous_reward**2)

    def __add__(self, other: MetricStatistics) -> MetricStatistics:
        return MetricStatistics(
            count=self.count + other.count,
            sum=self.sum + other.sum,
            sum_squares=self.sum_squares + other.sum_squares,
        )


class RewardMetric(ABC):
    name: ClassVar[str]
    label: ClassVar[str]
    """The heading of the metric's mean in a report."""
    winner_claim: ClassVar[str]
    """Completes the sentence "The winner ... than any other arm"."""
    needs_attribution: ClassVar[bool] = True
    """Whether it scores attributed events, instead of all purchases and refunds of a user."""
    measures_purchases: ClassVar[bool] = False
    """Whether an outcome is final only after the longer attribution window of purchases."""
    is_counted_per_impression: ClassVar[bool] = False
    """Whether bandits learn from hits per impression, instead of from reward per user."""
    is_experiment_specific: ClassVar[bool] = False
    """Whether rewards depend on experiment parameters, so that other experiments' do not count."""

    @abstractmethod
    def score_event(self, event: RewardEvent) -> float:
        """Return what `event` adds to the user's total. The score may be negative."""

    def score_events(self, events: Iterable[RewardEvent]) -> float:
        return sum(self.score_event(event) for event in events)

    def compute_reward(self, total: float) -> float:
        """Return the reward of a user whose events score `total`."""
        return clip_reward(total)

    def unscale_reward(self, reward: float) -> float:
        """Convert a reward to the unit in which the metric is reported."""
        return reward

    def format_mean(self, mean: float) -> str:
        """Format a mean that `unscale_reward` returned."""
        return f"{mean:.2%}"


@dataclass(frozen=True)
class HitMetric(RewardMetric):
    """1 for a user with at least one hit, otherwise 0."""

    name = "hit"
    label = "Users who hit"
    winner_claim = "gets a hit from more of its users"
    is_counted_per_impression = True

    @override
    def score_event(self, event: RewardEvent) -> float:
        return float(event.is_hit)


@dataclass(frozen=True)
class ConversionMetric(RewardMetric):
    """1 for a user who bought anything, otherwise 0."""

    name = "conversion"
    label = "Conversion"
    winner_claim = "gets a purchase from more of its users"
    needs_attribution = False
    measures_purchases = True

    @override
    def score_event(self, event: RewardEvent) -> float:
        return float(event.type == "purchase")


@dataclass(frozen=True)
class PreferenceMetric(RewardMetric):
    """1 for the interleaved arm whose own positions got more of a user's hits, otherwise 0.

    The total is the first arm's lead. At most one arm is rewarded for a user, and every user is
    counted in both, so comparing the arms' rewards is a paired sign test.
    """

    name = "preference"
    label = "Users who prefer it"
    winner_claim = "is preferred by more users"
    is_experiment_specific = True

    @override
    def score_event(self, event: RewardEvent) -> float:
        return float(event.is_hit * event.team_sign)


@dataclass(frozen=True)
class MoneyMetric(RewardMetric):
    """An amount of money, as a fraction of `cap`."""

    winner_claim = "earns more from a user"
    measures_purchases = True
    is_experiment_specific = True

    cap: float | None
    """Without one, the reward is the amount itself. It can then be reported, but not tested."""

    @override
    def compute_reward(self, total: float) -> float:
        return clip_reward(total) if self.cap else max(0.0, total)

    @override
    def unscale_reward(self, reward: float) -> float:
        return reward * (self.cap or 1.0)

    @override
    def format_mean(self, mean: float) -> str:
        return f"{mean:,.2f}"

    def _scale_value(self, event: RewardEvent) -> float:
        return min(max(0.0, event.value or 0.0) / (self.cap or 1.0), MAX_SCORE)


class ValueMetric(MoneyMetric):
    """The total `value` of a user's hits."""

    name = "value"
    label = "Value per user"

    @override
    def score_event(self, event: RewardEvent) -> float:
        # The value of a rating is a number of stars, not an amount of money.
        return self._scale_value(event) if event.is_hit and event.type != "rating" else 0.0


class RevenueMetric(MoneyMetric):
    """A user's purchases less their refunds, whether or not a list held the items."""

    name = "revenue"
    label = "Revenue per user"
    needs_attribution = False

    @override
    def score_event(self, event: RewardEvent) -> float:
        sign = {"purchase": 1, "refund": -1}.get(event.type, 0)
        return sign * self._scale_value(event)


HIT_METRIC = HitMetric()
CONVERSION_METRIC = ConversionMetric()
PREFERENCE_METRIC = PreferenceMetric()
METRICS = (
    HIT_METRIC,
    CONVERSION_METRIC,
    RevenueMetric(cap=None),
    ValueMetric(cap=None),
    PREFERENCE_METRIC,
)
"""Every metric, without an experiment's parameters."""
REPORTED_METRIC_NAMES = ("hit", "conversion", "revenue")
"""The metrics that every experiment records, whatever its goal."""


@lru_cache
def create_metrics(goal: str, value_cap: float | None) -> Mapping[str, RewardMetric]:
    """Return, by name, the metrics that every report shows, and `goal`, which gets `value_cap`."""
    names = {*REPORTED_METRIC_NAMES, goal}
    metrics = {metric.name: metric for metric in METRICS if metric.name in names}
    if isinstance(goal_metric := metrics[goal], MoneyMetric):
        metrics[goal] = replace(goal_metric, cap=value_cap)
    return metrics


def clip_reward(total: float) -> float:
    return min(1.0, max(0.0, total))
