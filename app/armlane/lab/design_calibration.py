"""The false positive rate of each experiment design, on generated users who return.

Run it with `python -m armlane.lab.design_calibration [RUNS]`. The service's own code plans each
epoch, assigns and counts the users, and drafts interleaved lists. The base rate triples during a
run, and the verdict is read after every epoch.
"""

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

import numpy as np

from armlane.data.impressions import INTERLEAVED_ARM, Impression
from armlane.lab.shop_counter import ShopCounter
from armlane.lab.verdicts import create_test
from armlane.lifecycle.commands import Command, resolve_placement_config
from armlane.lifecycle.counting import get_team_signs
from armlane.lifecycle.in_memory_counter import AttributedEvent
from armlane.lifecycle.placement_config import Experiment, Holdout
from armlane.lifecycle.plan import OfflineEvaluationResults, Plan, TrainingResults, build_plan
from armlane.lifecycle.routing_config import HOLDOUT_ARM, NON_HOLDOUT_ARM, RoutingConfig
from armlane.ranking.team_draft import draft_teams
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.metrics import RewardEvent

DEFAULT_RUN_COUNT = 200
ARMS = ["popularity", "trending"]
EPOCH_COUNT = 14
PERSON_COUNT = 4000
VISITS_PER_EPOCH = 300
BASE_RATES = np.linspace(0.1, 0.3, EPOCH_COUNT)
FOLLOW_UP_EPOCHS = 3
LOGIN_RATE = 0.2
"""Of a visit without a hit. Every visit with a hit ends in a login."""
POSITION_WEIGHTS = 0.5 ** np.arange(1, 5)
"""The part of a list's expected hits that falls on each position."""
RANKINGS = dict(zip(ARMS, ([0, 1, 2, 3], [2, 1, 4, 0]), strict=True))


@dataclass(frozen=True, kw_only=True)
class Design:
    name: str
    experiment: Experiment = field(default_factory=Experiment)
    holdout: Holdout | None = None
    has_logins: bool = False
    """Half of the visits start under a new visitor id, which a login merges into the person's."""
    refund_rates: tuple[float, float] = (0, 0)
    """By arm. An arm sells more by as much as it refunds, so that net revenue is equal."""
    refund_delay_epochs: int = 0
    open_epoch_count: int = 0
    """The latest epochs, whose follow-up or attribution window keeps them out of the verdict."""
    lift: float = 0.0
    """The true lift of the last arm."""


_STICKY = Experiment(sticky=True, follow_up_epochs=FOLLOW_UP_EPOCHS)
_REVENUE = Experiment(reward="revenue", value_cap=100)
DESIGNS = [
    Design(name="Sticky", experiment=_STICKY, open_epoch_count=FOLLOW_UP_EPOCHS - 1),
    Design(
        name="Sticky, with logins",
        experiment=_STICKY,
        has_logins=True,
        open_epoch_count=FOLLOW_UP_EPOCHS - 1,
    ),
    Design(name="Bandit, with logins", has_logins=True),
    Design(
        name="Holdout of 10%",
        experiment=Experiment(arms=ARMS),
        holdout=Holdout(share=0.1, first_epoch=1, follow_up_epochs=FOLLOW_UP_EPOCHS),
        open_epoch_count=FOLLOW_UP_EPOCHS - 1,
    ),
    Design(
        name="Revenue, 40% of one arm's orders refunded within the window",
        experiment=_REVENUE,
        refund_rates=(0, 0.4),
        refund_delay_epochs=2,
        open_epoch_count=2,
    ),
    Design(
        name="Revenue, 20% of all orders refunded after the window",
        experiment=_REVENUE,
        refund_rates=(0.2, 0.2),
        refund_delay_epochs=4,
    ),
    Design(name="Interleaved", experiment=Experiment(arms=ARMS, design="interleaved")),
]


class _GeneratedShop:
    """People differ in how often they visit and in how often they click or buy."""

    def __init__(self, design: Design, seed: int) -> None:
        self._design = design
        self._rng = np.random.default_rng(seed)
        self._routing = RoutingConfig(arms=ARMS, seed=seed)
        config = resolve_placement_config(self._routing, None, 1, Command())
        self._config = replace(config, experiment=design.experiment, holdout=design.holdout)
        self._visit_probabilities = self._rng.dirichlet(np.full(PERSON_COUNT, 0.5))
        self._rate_multipliers = 2 * self._rng.beta(1, 1, PERSON_COUNT)
        self._counter = ShopCounter()
        self._assignment_ids: dict[str, str] = {}
        self._refunds = defaultdict[int, list[tuple[Plan, Impression, RewardEvent]]](list)

    def run_epoch(self, epoch: int) -> None:
        plan = build_plan(
            self._routing,
            self._config,
            epoch=epoch,
            previous=None,
            counts=self._counter.get_counts(),
            training=TrainingResults(),
            evaluation=OfflineEvaluationResults(),
        )
        people = self._rng.choice(PERSON_COUNT, VISITS_PER_EPOCH, p=self._visit_probabilities)
        person_ids = [str(person) for person in people.tolist()]
        impressions = self._serve_lists(plan, person_ids)
        rates = BASE_RATES[epoch - 1] * self._rate_multipliers[people]
        if plan.interleaved_arms:
            self._click_interleaved_lists(plan, impressions, rates.tolist())
            return

        lifts = [self._get_multiplier(impression.arm) for impression in impressions]
        is_hit = self._rng.random(VISITS_PER_EPOCH) < rates * lifts
        self._respond(plan, [impressions[index] for index in is_hit.nonzero()[0]])
        is_login = is_hit | (self._rng.random(VISITS_PER_EPOCH) < LOGIN_RATE)
        for index in is_login.nonzero()[0].tolist():
            self._log_in(plan, impressions[index], person_ids[index])

    def find_winner(self, epoch: int) -> int | None:
        last_epoch = epoch - self._design.open_epoch_count
        counts = [row for row in self._counter.get_counts() if row.epoch <= last_epoch]
        arms = [HOLDOUT_ARM, NON_HOLDOUT_ARM] if self._design.holdout else ARMS
        statistics = ArmStatistics.from_counts(counts, arms, self._design.experiment.goal_metric)
        return create_test(statistics).decide_verdict().winner

    def _serve_lists(self, plan: Plan, person_ids: list[str]) -> list[Impression]:
        impression_ids = [f"{plan.epoch}-{index}" for index in range(len(person_ids))]
        user_ids = list(person_ids)
        if self._design.has_logins:
            user_ids[::2] = impression_ids[::2]
        assignment_ids = [self._assignment_ids.get(user_id, user_id) for user_id in user_ids]
        arms = plan.assign_arms(assignment_ids, [""] * len(user_ids))
        impressions = [
            Impression(impression_id, user_id, plan.epoch, arm, False, 0, ())
            for impression_id, user_id, arm in zip(impression_ids, user_ids, arms, strict=True)
        ]
        self._counter.record_impressions(plan, impressions)
        return impressions

    def _get_multiplier(self, arm: str) -> float:
        lift = self._design.lift if arm == ARMS[-1] else 0
        return (1 + lift) / (1 - self._get_refund_rate(arm))

    def _get_refund_rate(self, arm: str) -> float:
        return self._design.refund_rates[arm == ARMS[-1]]

    def _respond(self, plan: Plan, impressions: list[Impression]) -> None:
        """Click each list or, if revenue is the goal, buy from it."""
        if self._design.experiment.reward != "revenue":
            click = RewardEvent(type="click", value=None, is_hit=True)
            self._counter.credit_events(
                plan, [AttributedEvent(impression, click) for impression in impressions]
            )
            return

        for impression in impressions:
            purchase = RewardEvent(type="purchase", value=self._rng.lognormal(2.3), is_hit=True)
            self._counter.credit_order(plan, impression, purchase)
            if self._rng.random() < self._get_refund_rate(impression.arm):
                refund = RewardEvent(type="refund", value=purchase.value, is_hit=False)
                refund_epoch = plan.epoch + self._design.refund_delay_epochs
                self._refunds[refund_epoch].append((plan, impression, refund))
        for purchase_plan, impression, refund in self._refunds.pop(plan.epoch, []):
            self._counter.credit_order(purchase_plan, impression, refund)

    def _log_in(self, plan: Plan, impression: Impression, person_id: str) -> None:
        if impression.user_id == person_id:
            return
        if self._counter.merge_users(plan, impression, person_id):
            self._assignment_ids[person_id] = impression.user_id

    def _click_interleaved_lists(
        self, plan: Plan, impressions: list[Impression], rates: list[float]
    ) -> None:
        signs = get_team_signs(plan) | {INTERLEAVED_ARM: 0}
        events = []
        for impression, rate in zip(impressions, rates, strict=True):
            sources = draft_teams(RANKINGS, self._rng).values()
            for source, weight in zip(sources, POSITION_WEIGHTS.tolist(), strict=False):
                if self._rng.random() < rate * weight * self._get_multiplier(source):
                    click = RewardEvent("click", None, is_hit=True, team_sign=signs[source])
                    events.append(AttributedEvent(impression, click))
        self._counter.credit_events(plan, events)


def run_design(design: Design, seed: int) -> int | None:
    """Return the first winner that a verdict names."""
    shop = _GeneratedShop(design, seed)
    for epoch in range(1, EPOCH_COUNT + 1):
        shop.run_epoch(epoch)
        if (winner := shop.find_winner(epoch)) is not None:
            return winner
    return None


def print_table(run_count: int) -> None:
    print("| Design | False winners |")
    print("|---|---|")
    with ProcessPoolExecutor() as pool:
        for design in DESIGNS:
            winners = pool.map(partial(run_design, design), range(run_count), chunksize=25)
            false_rate = fmean(winner is not None for winner in winners)
            print(f"| {design.name} | {false_rate:.1%} |", flush=True)


if __name__ == "__main__":
    print_table(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RUN_COUNT)
