"""The false positive rate, power and interval coverage of the verdict, on generated experiments.

Run it with `python -m armlane.lab.calibration [RUNS]`. The service's Thompson sampling allocates
the traffic, and the verdict is read after every epoch.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from armlane.bandits.thompson import Thompson
from armlane.common.array_types import FloatArray
from armlane.lab.verdicts import SIGNIFICANCE, create_test
from armlane.stats.arm_statistics import ArmStatistics

type Trend = Literal["flat", "falling", "rising"]

DEFAULT_RUN_COUNT = 1000
EPOCH_COUNT = 28
USERS_PER_EPOCH = 2000
MAX_DELAY_EPOCHS = 2
MAX_REQUESTS_PER_USER = 200
BASE_RATE_RANGES: dict[Trend, tuple[float, float]] = {
    "flat": (0.05, 0.05),
    "falling": (0.1, 0.02),
    "rising": (0.02, 0.1),
}
"""The base hit rate in the first epoch and in the last."""


@dataclass(frozen=True, kw_only=True)
class Scenario:
    arm_count: int = 2
    floor: float = 0.1
    trend: Trend = "flat"
    has_repeat_users: bool = False
    """Users differ in their request and click rates, and the same ones return in every epoch."""
    has_delayed_hits: bool = False
    """The first arm's hits arrive at once, and the others' up to MAX_DELAY_EPOCHS late."""
    has_late_arm: bool = False
    """The last arm joins halfway."""
    has_exploration: bool = False
    """The bandit explores until the verdict. Without that, an arm can drop to `floor` at once."""
    lift: float = 0.0
    """The true lift of the last arm. All other arms are identical."""

    def __str__(self) -> str:
        is_even = self.arm_count * self.floor >= 1
        labels = [f"{self.arm_count} arms", "even" if is_even else f"floor {self.floor:.0%}"]
        labels.append(self.trend)
        if self.has_repeat_users:
            labels.append("repeat users")
        if self.has_delayed_hits:
            labels.append("delayed hits")
        if self.has_late_arm:
            labels.append("late arm")
        if self.has_exploration:
            labels.append("exploration")
        if self.lift:
            labels.append(f"+{self.lift:.0%}")
        return ", ".join(labels)

    def counts_as_detection(self, winner: int | None) -> bool:
        """With a lift, only the last arm is a detection. Without one, any winner is a false one."""
        return winner == self.arm_count - 1 if self.lift else winner is not None


SCENARIOS = [
    *(
        Scenario(arm_count=arm_count, floor=floor, trend=trend)
        for arm_count in (2, 5)
        for floor in (0.5, 0.1, 0.01)
        for trend in BASE_RATE_RANGES
    ),
    *(Scenario(floor=floor, trend="rising", has_repeat_users=True) for floor in (0.5, 0.01)),
    *(Scenario(floor=floor, trend="rising", has_delayed_hits=True) for floor in (0.5, 0.01)),
    Scenario(arm_count=3, trend="rising", has_late_arm=True),
    Scenario(floor=0.02, trend="rising", has_exploration=True),
    Scenario(floor=0.02, has_exploration=True, lift=0.2),
    *(Scenario(floor=floor, lift=0.2) for floor in (0.5, 0.1, 0.01)),
]


class CalibrationResult(NamedTuple):
    sequential_winner: int | None
    """The first arm that the verdict named as the winner."""
    naive_winner: int | None
    """The first arm that a repeated z-test named."""
    is_lift_covered: bool
    """Whether the last arm's final interval contains its true lift."""


class _GeneratedExperiment:
    """The counts of one experiment, in arrays of shape (epochs, arms)."""

    def __init__(self, scenario: Scenario, rng: Generator) -> None:
        self._scenario = scenario
        self._rng = rng
        self._bandit = Thompson(floor=scenario.floor)
        self._delay_epochs = MAX_DELAY_EPOCHS if scenario.has_delayed_hits else 0
        first_rate, last_rate = BASE_RATE_RANGES[scenario.trend]
        self._base_rates = np.linspace(first_rate, last_rate, EPOCH_COUNT)
        self._arm_multipliers = np.append(np.ones(scenario.arm_count - 1), 1 + scenario.lift)
        self._requests_by_user = np.ones(USERS_PER_EPOCH, int)
        self._user_multipliers = np.ones(USERS_PER_EPOCH)
        if scenario.has_repeat_users:
            self._requests_by_user[:] = rng.zipf(2, USERS_PER_EPOCH).clip(max=MAX_REQUESTS_PER_USER)
            self._user_multipliers[:] = rng.gamma(0.5, 2, USERS_PER_EPOCH)

        shape = (EPOCH_COUNT, scenario.arm_count)
        self._epoch_count = 0
        self._shares = np.zeros(shape)
        self._impression_counts = np.zeros(shape)
        self._eventual_hit_counts = np.zeros(shape)
        self._arrived_hit_counts = np.zeros(shape)
        self._user_counts = np.zeros(shape)
        self._hit_user_counts = np.zeros(shape)

    def run_epoch(self) -> None:
        epoch = self._epoch_count
        arm_count = self._scenario.arm_count
        is_last_arm_absent = self._scenario.has_late_arm and epoch < EPOCH_COUNT // 2
        active_arm_count = arm_count - is_last_arm_absent
        statistics = self._build_statistics(epoch, active_arm_count)
        self._shares[epoch, :active_arm_count] = self._allocate_shares(statistics)

        arms = self._rng.choice(arm_count, USERS_PER_EPOCH, p=self._shares[epoch])
        hit_rates = self._base_rates[epoch] * self._arm_multipliers[arms] * self._user_multipliers
        hits_by_user = self._rng.binomial(self._requests_by_user, hit_rates.clip(max=1))
        self._impression_counts[epoch] = np.bincount(arms, self._requests_by_user, arm_count)
        self._eventual_hit_counts[epoch] = np.bincount(arms, hits_by_user, arm_count)
        self._user_counts[epoch] = np.bincount(arms, minlength=arm_count)
        self._hit_user_counts[epoch] = np.bincount(arms, hits_by_user > 0, arm_count)
        self._deliver_hits(epoch)
        self._epoch_count += 1

    def get_current_statistics(self) -> ArmStatistics:
        return self._build_statistics(self._epoch_count, self._scenario.arm_count)

    def get_closed_statistics(self) -> ArmStatistics:
        """Return the statistics of the epochs whose attribution windows have closed."""
        closed_epoch_count = max(0, self._epoch_count - self._delay_epochs)
        return self._build_statistics(closed_epoch_count, self._scenario.arm_count)

    def _allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        arm_count = statistics.arm_count
        if arm_count * self._scenario.floor >= 1:
            return np.full(arm_count, 1 / arm_count)
        if self._scenario.has_exploration:
            return self._bandit.allocate_experiment_shares(statistics, create_test(statistics))
        return self._bandit.allocate_shares(statistics)

    def _deliver_hits(self, current_epoch: int) -> None:
        """The hits of an epoch arrive in equal parts, except that the first arm has no delay."""
        for age in range(min(self._delay_epochs, current_epoch) + 1):
            eventual_hits = self._eventual_hit_counts[current_epoch - age]
            arrived_hits = (eventual_hits * (age + 1) / (self._delay_epochs + 1)).round()
            arrived_hits[0] = eventual_hits[0]
            self._arrived_hit_counts[current_epoch - age] = arrived_hits

    def _build_statistics(self, epoch_count: int, arm_count: int) -> ArmStatistics:
        block = np.s_[:epoch_count, :arm_count]
        arrived_fractions = self._arrived_hit_counts / self._eventual_hit_counts.clip(min=1)
        hit_user_counts = (self._hit_user_counts * arrived_fractions)[block]
        return ArmStatistics(
            epochs=np.arange(epoch_count),
            shares=self._shares[block],
            trial_counts=self._impression_counts[block],
            trial_rewards=self._arrived_hit_counts[block],
            user_counts=self._user_counts[block],
            reward_sums=hit_user_counts,
            reward_sum_squares=hit_user_counts,
        )


def run_experiment(scenario: Scenario, seed: int) -> CalibrationResult:
    experiment = _GeneratedExperiment(scenario, np.random.default_rng(seed))
    sequential_winner = None
    naive_winner = None
    for _ in range(EPOCH_COUNT):
        experiment.run_epoch()
        test = create_test(experiment.get_closed_statistics())
        if sequential_winner is None:
            sequential_winner = test.decide_verdict().winner
        if naive_winner is None:
            naive_winner = _find_naive_winner(experiment.get_current_statistics())

    lift = test.estimate_lift(scenario.arm_count - 1, control=0)
    is_below_upper_bound = lift.high is None or scenario.lift <= lift.high
    return CalibrationResult(
        sequential_winner=sequential_winner,
        naive_winner=naive_winner,
        is_lift_covered=lift.low <= scenario.lift and is_below_upper_bound,
    )


def _find_naive_winner(statistics: ArmStatistics) -> int | None:
    """Return the arm whose pooled hits per impression beat every other arm's in a z-test."""
    served_arms = np.flatnonzero(statistics.trial_counts.any(axis=0))
    impression_counts = statistics.trial_counts.sum(axis=0)[served_arms]
    hit_counts = statistics.trial_rewards.sum(axis=0)[served_arms]
    hit_rates = hit_counts / impression_counts
    leader = hit_rates.argmax()
    pooled_rate = hit_counts.sum() / impression_counts.sum()
    inverse_sizes = 1 / impression_counts + 1 / impression_counts[leader]
    standard_errors = np.sqrt(pooled_rate * (1 - pooled_rate) * inverse_sizes)
    z_scores = np.delete((hit_rates[leader] - hit_rates) / standard_errors, leader)
    is_significant = z_scores > -ndtri(SIGNIFICANCE / 2)
    return int(served_arms[leader]) if is_significant.all() else None


def print_calibration_table(run_count: int) -> None:
    print("| Scenario | Armlane names a winner | Naive test | Interval covers |")
    print("|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for scenario in SCENARIOS:
            runs = pool.map(partial(run_experiment, scenario), range(run_count), chunksize=25)
            print(_format_row(scenario, list(runs)), flush=True)


def _format_row(scenario: Scenario, results: list[CalibrationResult]) -> str:
    is_detection = scenario.counts_as_detection
    sequential_rate = fmean(is_detection(result.sequential_winner) for result in results)
    naive_rate = fmean(is_detection(result.naive_winner) for result in results)
    coverage = fmean(result.is_lift_covered for result in results)
    return f"| {scenario} | {sequential_rate:.1%} | {naive_rate:.1%} | {coverage:.1%} |"


if __name__ == "__main__":
    print_calibration_table(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RUN_COUNT)
