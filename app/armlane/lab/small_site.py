"""The default bandit and the verdict on a small site's generated traffic.

Run it with `python -m armlane.lab.small_site [RUNS]`. Five arms serve hourly epochs for 28 days.
The base rate swings by the hour and by the week, and so does the traffic by the hour.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from armlane.bandits.thompson import Thompson
from armlane.common.array_types import FloatArray
from armlane.lab.verdicts import SIGNIFICANCE, create_test
from armlane.lifecycle.cases import SIGNIFICANCE_MARGIN
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.pairwise_sums import PairwiseSums

DEFAULT_RUN_COUNT = 40
FIRST_SEED = 1000
"""The bandit's defaults were chosen on lower seeds."""
HOURS_PER_DAY = 24
EPOCH_COUNT = 28 * HOURS_PER_DAY
ARM_FACTORS = np.array([1, 0.87, 0.82, 0.78, 0.55])

_DAY_PHASES = 2 * np.pi * np.arange(EPOCH_COUNT) / HOURS_PER_DAY
BASE_RATES = 0.03 * (1 + 0.3 * np.sin(_DAY_PHASES + 1)) * (1 + 0.2 * np.sin(_DAY_PHASES / 7))
TRAFFIC_FACTORS = 1 + 0.7 * np.sin(_DAY_PHASES)


@dataclass(frozen=True)
class Site:
    users_per_day: int
    rival: int = 0
    """The arm that swaps its rate with the best one after 14 days. 0 for no change."""

    def get_arm_factors(self, epoch: int) -> FloatArray:
        factors = ARM_FACTORS.copy()
        if epoch >= EPOCH_COUNT // 2:
            factors[[0, self.rival]] = factors[[self.rival, 0]]
        return factors


SITES = [Site(1000), Site(5000), Site(20_000), Site(20_000, rival=1), Site(20_000, rival=4)]


class SiteResult(NamedTuple):
    hit_fraction: float
    """The expected hits, relative to always serving the best arm."""
    winner: int | None
    """The first winner that a verdict named. It is read once a day."""


def run_site(site: Site, bandit: Thompson, seed: int) -> SiteResult:
    rng = np.random.default_rng(seed)
    history = np.zeros((3, EPOCH_COUNT, len(ARM_FACTORS)))
    shares, user_counts, hit_counts = history
    expected_hits = 0.0
    winner = None
    sums = PairwiseSums.from_statistics(_build_statistics(*history[:, :0]))
    for epoch in range(EPOCH_COUNT):
        statistics = _build_statistics(*history[:, :epoch])
        test = create_test(statistics, sums, significance=SIGNIFICANCE * SIGNIFICANCE_MARGIN)
        shares[epoch] = bandit.allocate_experiment_shares(statistics, test)
        mean_user_count = site.users_per_day / HOURS_PER_DAY * TRAFFIC_FACTORS[epoch]
        users = rng.poisson(mean_user_count * shares[epoch])
        hit_rates = BASE_RATES[epoch] * site.get_arm_factors(epoch)
        user_counts[epoch] = users
        hit_counts[epoch] = rng.binomial(users, hit_rates)
        expected_hits += users @ hit_rates
        sums += PairwiseSums.from_statistics(_build_statistics(*history[:, [epoch]]))
        if winner is None and (epoch + 1) % HOURS_PER_DAY == 0:
            winner = create_test(statistics, sums).decide_verdict().winner
    best_arm_hits = user_counts.sum(axis=1) @ BASE_RATES
    return SiteResult(hit_fraction=float(expected_hits / best_arm_hits), winner=winner)


def _build_statistics(shares: FloatArray, users: FloatArray, hits: FloatArray) -> ArmStatistics:
    return ArmStatistics(
        epochs=np.arange(len(shares)),
        shares=shares,
        trial_counts=users,
        trial_rewards=hits,
        user_counts=users,
        reward_sums=hits,
        reward_sum_squares=hits,
    )


def print_table(run_count: int) -> None:
    print("| Users a day | Best arm | Hits against the best arm | Verdict by day 28 |")
    print("|---|---|---|---|")
    seeds = range(FIRST_SEED, FIRST_SEED + run_count)
    with ProcessPoolExecutor() as pool:
        for site in SITES:
            results = pool.map(partial(run_site, site, Thompson()), seeds)
            print(_format_row(site, list(results)), flush=True)


def _format_row(site: Site, results: list[SiteResult]) -> str:
    fractions = [result.hit_fraction for result in results]
    standard_error = stdev(fractions) / len(fractions) ** 0.5
    verdict_rate = fmean(result.winner == 0 for result in results)
    change = f"Swaps with the {ARM_FACTORS[site.rival]:g} arm" if site.rival else "Stays"
    verdict = "" if site.rival else f"{verdict_rate:.0%}"
    hits = f"{fmean(fractions):.3f} ± {standard_error:.3f}"
    return f"| {site.users_per_day:,} | {change} | {hits} | {verdict} |"


if __name__ == "__main__":
    print_table(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RUN_COUNT)
