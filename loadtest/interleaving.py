"""The users that an interleaved experiment needs, beside an even split of the same two arms.

    python -m loadtest.interleaving FILE...

Each FILE is a log for `armlane backtest`. Every query of the backtest stands for a user, who clicks
a target at position p, counted from 0, with probability 0.15 · 0.85^p. The number of users is that
at which the verdict names a winner on the expected counts.
"""

import argparse
from bisect import bisect_left
from itertools import batched, combinations
from math import inf
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from armlane.importing.interactions import InteractionFile
from armlane.importing.options import ImportOptions
from armlane.lab.backtest import LIST_LENGTH, BacktestLog, run_backtest
from armlane.lab.backtest_backends import InProcessBackend
from armlane.lab.verdicts import create_test
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.ranking.team_draft import draft_teams
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.counts import ArmCounts

ARMS = ["popularity", "trending", "item_knn", "user_knn", "sequence"]
CLICK_PROBABILITIES = 0.15 * 0.85 ** np.arange(LIST_LENGTH)
DRAFTS_PER_QUERY = 4
USER_COUNTS = np.geomspace(10, 1e12, 2000).tolist()


class Query(NamedTuple):
    lists_by_arm: dict[str, list[str]]
    targets: set[str]
    """Those that some arm listed."""


class Outcome(NamedTuple):
    is_first_arm_ahead: bool
    user_count: float


class RecordingBackend(InProcessBackend):
    def recommend(self, user_id, list_length):
        self.last_lists = super().recommend(user_id, list_length)
        return self.last_lists


def collect_queries(path, queries_per_epoch, rng):
    log = BacktestLog.from_batch(InteractionFile(path, ImportOptions()).read_events())
    backend = RecordingBackend(RoutingConfig(arms=ARMS))
    results = run_backtest(log, backend, queries_per_epoch, rng, report_progress=lambda _: None)
    for query_results in batched(results, len(ARMS), strict=True):
        lists = backend.last_lists
        targets = {
            lists[result.recommender][position]
            for result in query_results
            for position in result.hit_positions
        }
        yield Query(lists, targets)


def get_click_probabilities(item_ids, targets):
    is_target = [item_id in targets for item_id in item_ids]
    return CLICK_PROBABILITIES[: len(item_ids)] * is_target


def compute_hit_rate(queries, arm):
    probabilities = (
        get_click_probabilities(query.lists_by_arm[arm], query.targets) for query in queries
    )
    return sum(1 - np.prod(1 - clicks) for clicks in probabilities) / len(queries)


def compute_preference_rates(queries, arms, rng):
    """Return the fraction of users who click more of each arm's positions than of the other's."""
    signs = dict(zip(arms, (1, -1), strict=True))
    totals = np.zeros(2)
    for query in queries:
        if not query.targets:
            continue
        rankings = {arm: query.lists_by_arm[arm] for arm in arms}
        for _ in range(DRAFTS_PER_QUERY):
            leads = compute_lead_distribution(draft_teams(rankings, rng), query.targets, signs)
            totals += leads[LIST_LENGTH + 1 :].sum(), leads[:LIST_LENGTH].sum()
    return totals / (DRAFTS_PER_QUERY * len(queries))


def compute_lead_distribution(sources_by_item, targets, signs):
    """Return the probability of each lead of the first arm in clicks, from -LIST_LENGTH up."""
    leads = np.zeros(2 * LIST_LENGTH + 1)
    leads[LIST_LENGTH] = 1
    for (item_id, source), click in zip(sources_by_item.items(), CLICK_PROBABILITIES, strict=False):
        if item_id in targets and source in signs:
            leads = (1 - click) * leads + click * np.roll(leads, signs[source])
    return leads


def find_outcome(arms, rates, share):
    """`share` is the fraction of all users that each arm counts."""

    def has_winner(user_count):
        counts = [
            ArmCounts.from_user_hits(
                epoch=1,
                arm=arm,
                share=share,
                user_count=share * user_count,
                hit_count=share * user_count * rate,
            )
            for arm, rate in zip(arms, rates, strict=True)
        ]
        return create_test(ArmStatistics.from_counts(counts, arms)).has_beaten.any()

    index = bisect_left(USER_COUNTS, True, key=has_winner)
    return Outcome(is_first_arm_ahead=rates[0] > rates[1], user_count=[*USER_COUNTS, inf][index])


def compare_designs(queries, rng):
    """Yield each pair of arms, with the outcomes of an even split and of interleaving."""
    hit_rates = {arm: compute_hit_rate(queries, arm) for arm in ARMS}
    for arms in combinations(ARMS, 2):
        split = find_outcome(arms, [hit_rates[arm] for arm in arms], share=0.5)
        interleaved = find_outcome(arms, compute_preference_rates(queries, arms, rng), share=1)
        yield arms, split, interleaved


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--queries", type=int, default=300, help="In each of ten epochs.")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    ratios = []
    agreement_count = 0
    print("| Log | Arms | Even split | Interleaved | Same winner |\n|---|---|---|---|---|")
    for path in arguments.paths:
        queries = list(collect_queries(path, arguments.queries, rng))
        for arms, split, interleaved in compare_designs(queries, rng):
            is_agreed = split.is_first_arm_ahead == interleaved.is_first_arm_ahead
            agreement_count += is_agreed
            ratios.append(interleaved.user_count / split.user_count)
            print(
                f"| {path.name} | {', '.join(arms)} | {split.user_count:,.0f} "
                f"| {interleaved.user_count:,.0f} | {'yes' if is_agreed else 'no'} |",
                flush=True,
            )
    print(f"\nMedian ratio {median(ratios):.3f}; {agreement_count} of {len(ratios)} pairs agree.")


if __name__ == "__main__":
    main()
