"""The report, as `GET /admin/report` and `armlane report --json` return it.

The class and field names are public, and the docstrings appear in the OpenAPI document.
"""

from pydantic import Field

from armlane.common.frozen_model import FrozenModel
from armlane.data.impressions import INTERLEAVED_ARM
from armlane.lifecycle.placement_config import Experiment
from armlane.stats.lift import Lift
from armlane.stats.sequential_test import Status

_FIGURE_LABELS_BY_METRIC = {
    "hit": "Click rate",
    "conversion": "Conversion",
    "revenue": "Revenue per user",
    "fallback": "Fallbacks",
}


class Verdict(FrozenModel):
    status: Status
    arm: str | None
    """The winner."""
    equivalent: list[str]
    """The best arms, if they are within the margin of one another."""
    sentence: str
    users_needed: int | None
    """Roughly how many more users a verdict takes, at the current shares and rates."""


class ArmReport(FrozenModel):
    share: float | None
    """In the experiment's latest epoch. Null for an arm that has left the experiment."""
    served: int
    hits: int
    fallbacks: int
    users: int
    """Users whose outcome is final, counted once per epoch unless the experiment is sticky."""
    rate: float | None
    """The goal metric's mean over those users, had this arm served all users."""
    lift: Lift | None
    provisional_users: int = 0
    """Users whose outcome can still change. The figures below include them."""
    provisional_rate: float | None = None
    """Like `rate`."""
    click_rate: float | None = None
    """The fraction of users with a hit."""
    conversion_rate: float | None = None
    """The fraction of users who bought anything after their first impression."""
    revenue_per_user: float | None = None
    """Their purchases less refunds. It is capped only if revenue is the goal."""
    fallback_rate: float | None = None
    """The fraction of impressions that needed the fallback."""


class HoldoutReport(FrozenModel):
    users: int
    other_users: int
    lift: Lift
    """Of all other users over the holdout, in the fraction who hit during their follow-up."""


class Check(FrozenModel):
    name: str
    ok: bool
    detail: str
    has_data: bool = True
    """False if there is too little data to check. `ok` is then true."""


class Report(FrozenModel):
    placement: str
    verdict: Verdict
    experiment: Experiment
    running: bool
    last_epoch: int
    closed_through: int
    """The last epoch whose attribution windows have all closed."""
    control: str
    confidence: float = Field(examples=[0.95])
    """The probability that all intervals and verdicts are correct, however often they are read."""
    arms: dict[str, ArmReport]
    segments: dict[str, dict[str, float]]
    """The latest shares of the segments that have their own, in descending order of traffic."""
    holdout: HoldoutReport | None
    health: list[Check]

    @property
    def metric_label(self) -> str:
        """The column heading for `format_rate`."""
        return self.experiment.goal_metric.label

    @property
    def figure_labels(self) -> list[str]:
        """The column headings for `format_figures`."""
        goal_name = self.experiment.goal_metric.name
        return [
            f"{label} (goal)" if name == goal_name else label
            for name, label in _FIGURE_LABELS_BY_METRIC.items()
        ]

    @property
    def served_arms(self) -> list[str]:
        """The names under which the experiment's impressions are counted."""
        return [INTERLEAVED_ARM, *self.arms] if self.experiment.is_interleaved else list(self.arms)

    def format_rate(self, arm: str) -> str:
        """Return the final rate or, until there is one, the provisional rate."""
        report = self.arms[arm]
        metric = self.experiment.goal_metric
        if report.rate is not None:
            return metric.format_mean(report.rate)
        if report.provisional_rate is not None:
            return f"{metric.format_mean(report.provisional_rate)} so far"
        return "-"

    def format_figures(self, arm: str) -> list[str]:
        """Return the figures that every report shows side by side."""
        report = self.arms[arm]
        return [
            _format_optional(report.click_rate, ".2%"),
            _format_optional(report.conversion_rate, ".2%"),
            _format_optional(report.revenue_per_user, ",.2f"),
            _format_optional(report.fallback_rate, ".1%"),
        ]


def _format_optional(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)
