"""Runs the sequential test of one experiment, and reports its results by arm name."""

from collections.abc import Sequence
from math import floor, log10

import numpy as np

from armlane.data.impressions import INTERLEAVED_ARM
from armlane.lifecycle.count_summary import CountSummary
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import OFFLINE_EVALUATION_CASE
from armlane.reporting.rates import estimate_rates, sum_metric
from armlane.reporting.schemas import ArmReport, Verdict
from armlane.stats.counts import Totals
from armlane.stats.lift import Lift

FORECAST_SIGNIFICANT_DIGITS = 2


class ExperimentAnalysis:
    def __init__(
        self,
        plan: Plan,
        *,
        arms: Sequence[str],
        final: CountSummary,
        provisional: CountSummary,
        control: str | None,
        significance: float,
    ) -> None:
        """`plan` is the experiment's last. The verdict uses only the `final` outcomes."""
        self._plan = plan
        self._experiment = plan.config.experiment
        self._metric = self._experiment.goal_metric
        summary = final + provisional
        self._counts = summary.counts
        self._user_counts = {arm: sum_metric(final.counts, arm, self._metric).count for arm in arms}
        # The test identifies an arm by its index in this list.
        self._measured_arms = [arm for arm in arms if self._user_counts[arm]]
        self._test = final.create_test(
            self._measured_arms,
            self._metric,
            contenders=plan.config.compared_arms,
            significance=significance,
            margin=self._experiment.margin,
        )
        self._rates = estimate_rates(final, arms, self._metric)
        self._provisional_rates = {
            name: estimate_rates(summary, [*arms, INTERLEAVED_ARM], metric)
            for name, metric in self._experiment.metrics.items()
        }
        self.control = control or self._experiment.control or (self._measured_arms or arms)[0]

    def build_arm_report(self, arm: str) -> ArmReport:
        """Interleaved arms share their lists, and so every figure but the goal."""
        is_interleaved = self._experiment.is_interleaved and arm in self._plan.config.compared_arms
        served_arm = INTERLEAVED_ARM if is_interleaved else arm
        totals = Totals.from_counts(self._counts, served_arm)
        user_count = sum_metric(self._counts, arm, self._metric).count
        rates = self._provisional_rates
        return ArmReport(
            share=self._plan.allocation.shares.get(arm),
            served=totals.served,
            hits=totals.hits,
            fallbacks=totals.fallbacks,
            users=self._user_counts[arm],
            rate=self._rates.get(arm),
            lift=self._estimate_lift(arm),
            provisional_users=user_count - self._user_counts[arm],
            provisional_rate=rates[self._metric.name].get(arm),
            click_rate=rates["hit"].get(served_arm),
            conversion_rate=rates["conversion"].get(served_arm),
            revenue_per_user=rates["revenue"].get(served_arm),
            fallback_rate=totals.fallbacks / totals.served if totals.served else None,
        )

    def build_verdict(self, *, has_impressions: bool, is_running: bool) -> Verdict:
        decision = self._test.decide_verdict()
        unbeaten_arms = [self._measured_arms[index] for index in decision.unbeaten_arms]
        users_needed = None
        if decision.status == "winner":
            claim = self._metric.winner_claim
            sentence = f"{unbeaten_arms[0]} wins: it {claim} than any other arm."
        elif decision.status == "equivalent":
            sentence = (
                f"{_join_names(unbeaten_arms, 'and')} are within "
                f"{self._experiment.margin * 100:g}% of one another, and no arm is better."
            )
        elif not is_running:
            sentence = "The experiment ended without a verdict."
        elif explanation := self._explain_missing_evidence(has_impressions=has_impressions):
            sentence = explanation
        else:
            users_needed = self._forecast_users_needed()
            sentence = self._describe_progress(unbeaten_arms, users_needed)
        return Verdict(
            status=decision.status,
            arm=unbeaten_arms[0] if decision.status == "winner" else None,
            equivalent=unbeaten_arms if decision.status == "equivalent" else [],
            sentence=sentence,
            users_needed=users_needed,
        )

    def _estimate_lift(self, arm: str) -> Lift | None:
        arms = self._measured_arms
        if arm == self.control or arm not in arms or self.control not in arms:
            return None
        return self._test.estimate_lift(arms.index(arm), control=arms.index(self.control))

    def _explain_missing_evidence(self, *, has_impressions: bool) -> str | None:
        """Return why no arms can be compared at present, or None if they can."""
        config = self._plan.config
        if config.pinned_arm:
            return f"All traffic is pinned to {config.pinned_arm}, so no arms are being compared."
        is_split_evenly = self._experiment.sticky or self._experiment.arms
        if config.lifecycle.case == OFFLINE_EVALUATION_CASE and not is_split_evenly:
            return "Case 1 gives all traffic to one arm, so it has no comparison."
        if sum(share > 0 for share in self._plan.allocation.shares.values()) < 2:
            return "Only one arm has traffic, so there is no comparison."
        if len(self._test.contenders) < 2:
            return self._explain_missing_outcomes(has_impressions=has_impressions)
        if not self._test.statistics.reward_sums.any():
            reward = "a hit" if self._metric.needs_attribution else "a purchase that was kept"
            return f"No winner yet: no closed epoch has {reward}."
        return None

    def _explain_missing_outcomes(self, *, has_impressions: bool) -> str:
        if not has_impressions:
            return "No lists have been served in this experiment yet."
        if self._experiment.sticky:
            epoch_count = self._experiment.follow_up_epochs
            return f"No outcome is final yet: each user is followed for {epoch_count} epochs."
        return "No outcome is final yet: an epoch counts once its attribution windows have closed."

    def _forecast_users_needed(self) -> int | None:
        allocation = self._plan.allocation
        segment_shares = allocation.segment_shares.values() or [allocation.shares]
        # Pooling weights each segment down to the arm's minimum share.
        minimum_shares = [
            min(shares.get(arm, 0) for shares in segment_shares) for arm in self._measured_arms
        ]
        user_count = self._test.forecast_users_needed(np.array(minimum_shares))
        if user_count is None:
            return None
        digit_count = floor(log10(user_count)) + 1
        return int(round(user_count, FORECAST_SIGNIFICANT_DIGITS - digit_count))

    def _describe_progress(self, unbeaten_arms: Sequence[str], users_needed: int | None) -> str:
        contenders = [self._measured_arms[index] for index in self._test.contenders]
        if beaten_arms := [arm for arm in contenders if arm not in unbeaten_arms]:
            state = f"No winner yet, but it is not {_join_names(beaten_arms, 'or')}."
        else:
            state = "No winner yet."
        if users_needed is None:
            return f"{state} The current shares will not lead to a verdict."
        return f"{state} At the current shares, a verdict takes about {users_needed:,} more users."


def _join_names(names: Sequence[str], conjunction: str) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
