"""The power of the verdict on revenue, beside that of an asymptotic sequential test.

Run it with `python -m armlane.lab.revenue_power [--values FILE] [--runs N]`. Two arms split
140,000 users evenly over 28 epochs. Each buyer spends one of the values, and both tests are read
after every epoch on the same data.
"""

import argparse
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import FloatArray
from armlane.lab.verdicts import SIGNIFICANCE, create_test
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.metrics import RevenueMetric

EPOCH_COUNT = 28
USERS_PER_ARM = 2500
"""In each epoch."""
CONVERSION_RATE = 0.03
LIFT = 0.2
CAPS = (100, 500, 2000)


class DetectionRates(NamedTuple):
    """The fraction of runs in which each test ever named the second arm as the winner."""

    verdict: float
    asymptotic: float


def generate_values(rng: Generator) -> FloatArray:
    """Return log-normal amounts with a median of 10 and a mean of about 20."""
    return rng.lognormal(np.log(10), 1.2, 100_000)


def measure_detection_rates(
    values: FloatArray, *, cap: float, lift: float, run_count: int, rng: Generator
) -> DetectionRates:
    """The second arm's conversion rate is higher by the fraction `lift`."""
    rewards = (values / cap).clip(0, 1)
    mean_square = CONVERSION_RATE * (1 + lift / 2) * np.mean(rewards**2)
    expected_variance = float(2 * EPOCH_COUNT * USERS_PER_ARM * mean_square)
    runs = [_generate_experiment(rewards, lift, rng) for _ in range(run_count)]
    return DetectionRates(
        verdict=fmean(_is_detected_by_verdict(run) for run in runs),
        asymptotic=fmean(_is_detected_asymptotically(run, expected_variance) for run in runs),
    )


def _generate_experiment(rewards: FloatArray, lift: float, rng: Generator) -> ArmStatistics:
    user_counts = rng.multinomial(2 * USERS_PER_ARM, [0.5, 0.5], EPOCH_COUNT)
    buyer_counts = rng.binomial(user_counts, CONVERSION_RATE * np.array([1, 1 + lift]))
    purchases = rng.choice(rewards, (*buyer_counts.shape, buyer_counts.max()))
    purchases *= np.arange(buyer_counts.max()) < buyer_counts[..., np.newaxis]
    return ArmStatistics(
        epochs=np.arange(EPOCH_COUNT),
        shares=np.full(user_counts.shape, 0.5),
        trial_counts=user_counts.astype(float),
        trial_rewards=purchases.sum(axis=-1),
        user_counts=user_counts.astype(float),
        reward_sums=purchases.sum(axis=-1),
        reward_sum_squares=(purchases**2).sum(axis=-1),
        metric=RevenueMetric(cap=1),
    )


def _is_detected_by_verdict(statistics: ArmStatistics) -> bool:
    tests = (create_test(statistics.select_before(end)) for end in range(EPOCH_COUNT, 0, -1))
    return any(test.has_beaten[1, 0] for test in tests)


def _is_detected_asymptotically(statistics: ArmStatistics, expected_variance: float) -> bool:
    """Apply the normal-mixture confidence sequence of Liang and Bojinov (arXiv:2311.05794).

    Its mixture is tuned to `expected_variance`, the true final one, which favours it.
    """
    differences = np.diff(statistics.reward_sums.cumsum(axis=0)).ravel()
    variances = statistics.reward_sum_squares.sum(axis=1).cumsum()
    log_level = -2 * np.log(SIGNIFICANCE)
    precision = (log_level + np.log1p(log_level)) / expected_variance
    scales = variances * precision + 1
    radii = np.sqrt(2 * scales / precision * np.log(np.sqrt(scales) / SIGNIFICANCE))
    return bool((differences > radii).any())


def print_table(values: FloatArray, run_count: int, rng: Generator) -> None:
    print("| Cap | Verdict | Asymptotic test | Ratio |")
    print("|---|---|---|---|")
    for cap in CAPS:
        rates = measure_detection_rates(values, cap=cap, lift=LIFT, run_count=run_count, rng=rng)
        ratio = f"{rates.verdict / rates.asymptotic:.2f}" if rates.asymptotic else ""
        print(f"| {cap:,} | {rates.verdict:.1%} | {rates.asymptotic:.1%} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=Path, help="One amount on each line. Default: generated.")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    values = np.loadtxt(arguments.values) if arguments.values else generate_values(rng)
    print_table(values, arguments.runs, rng)


if __name__ == "__main__":
    main()
