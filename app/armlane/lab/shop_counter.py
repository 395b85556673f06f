"""Counts in memory the orders and logins that a deployed service counts in SQL."""

from armlane.data.impressions import Impression
from armlane.lifecycle.counting import (
    Assignment,
    RandomisationUnit,
    add_metric_totals,
    compute_reward_changes,
    compute_reward_update,
    compute_rewards,
    get_randomisation_units,
)
from armlane.lifecycle.in_memory_counter import InMemoryCounter
from armlane.lifecycle.plan import Plan
from armlane.stats.metrics import MetricStatistics, RewardEvent


class ShopCounter(InMemoryCounter):
    """For traffic without segments. Orders and logins count in the experiment, not the holdout."""

    def credit_order(self, plan: Plan, impression: Impression, event: RewardEvent) -> None:
        """Credit a purchase that followed `impression`, or its refund. `plan` served it."""
        unit = _get_experiment_unit(plan, impression)
        exposures = self._get_exposures(unit)
        update = compute_reward_update(
            plan,
            unit,
            exposures,
            {impression.user_id: [event]},
            is_attributed=False,
            first_followed_epoch=plan.epoch - unit.follow_up_epochs + 1,
        )
        exposures.update(update.exposures)
        self._increment_metrics(plan, update.increments)

    def merge_users(self, plan: Plan, impression: Impression, user_id: str) -> bool:
        """Merge the visitor of `impression` into `user_id`, whose exposure counts as the earlier.

        Returns whether the user had none, and so takes over the visitor's arm.
        """
        exposures = self._get_exposures(_get_experiment_unit(plan, impression))
        visitor = exposures.pop(impression.user_id)
        user = exposures.get(user_id)
        if user is None:
            exposures[user_id] = visitor
            return True

        removals = {
            key: MetricStatistics(count=-1, sum=-reward, sum_squares=-(reward**2))
            for key, reward in compute_rewards(plan, "", visitor).items()
        }
        self._increment_metrics(plan, removals)
        exposures[user_id] = add_metric_totals(user, visitor.metric_totals)
        self._increment_metrics(plan, compute_reward_changes(plan, "", user, exposures[user_id]))
        return False


def _get_experiment_unit(plan: Plan, impression: Impression) -> RandomisationUnit:
    return get_randomisation_units(plan, Assignment(segment="", arm=impression.arm))[0]
