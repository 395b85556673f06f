"""Measures the bandits and the off-policy estimators on arms whose true rewards are known.

Run it with `python -m armlane.lab.testbeds [gaussian] [segments] [off_policy]`.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np

from armlane.bandits import Bandit
from armlane.bandits.greedy import EpsilonGreedy
from armlane.bandits.ucb import Ucb
from armlane.common.array_types import FloatArray
from armlane.lab.gaussian_testbed import measure_mean_reward
from armlane.lab.segment_testbed import ROUTING_CONFIGS, ArmOrder, SegmentTestbed

GAUSSIAN_STEP_COUNT = 1000


def print_gaussian_results() -> None:
    bandits: dict[str, Bandit] = {}
    for exponent in range(-7, 0):
        bandits[f"ε = {2.0**exponent:g}"] = EpsilonGreedy(epsilon=2.0**exponent, discount=1)
    for exponent in range(-4, 3):
        bandits[f"c = {2.0**exponent:g}"] = Ucb(c=2.0**exponent, discount=1)
    for label, bandit in bandits.items():
        measure = partial(measure_mean_reward, bandit, GAUSSIAN_STEP_COUNT)
        print(f"{label}: {_average_over_seeds(measure, seed_count=200):.3f}", flush=True)


def print_segment_results() -> None:
    arm_orders: list[ArmOrder] = ["by device", "by segment", "same"]
    for arm_order, user_count in product(arm_orders, (2000, 10_000)):
        testbed = SegmentTestbed(arm_order=arm_order, users_per_epoch=user_count)
        results = []
        for name, config in ROUTING_CONFIGS.items():
            measure = partial(testbed.measure_oracle_fraction, config)
            results.append(f"{name} {_average_over_seeds(measure, seed_count=20):.1%}")
        print(f"{arm_order}, {user_count} users an epoch:", ", ".join(results), flush=True)

    testbed = SegmentTestbed(arm_order="by segment", epoch_count=20)
    for name, config in ROUTING_CONFIGS.items():
        detect = partial(testbed.detect_interval_error, config)
        error_rate = _average_over_seeds(detect, seed_count=100)
        print(f"{name}: an interval excludes the true lift in {error_rate:.0%} of runs", flush=True)


def print_off_policy_results() -> None:
    arm_orders: list[ArmOrder] = ["same", "by device"]
    for arm_order, name, drift in product(arm_orders, ("plain", "by segment"), (1, 0.3)):
        testbed = SegmentTestbed(
            arm_order=arm_order, users_per_epoch=1000, epoch_count=20, drift=drift
        )
        check = partial(testbed.check_off_policy_coverage, ROUTING_CONFIGS[name])
        coverage = _average_over_seeds(check, seed_count=200)
        print(f"{arm_order}, {name}, drift {drift}:", coverage.tolist(), flush=True)


def _average_over_seeds(measure: Callable[[int], object], seed_count: int) -> FloatArray:
    with ProcessPoolExecutor() as pool:
        results = np.array(list(pool.map(measure, range(seed_count), chunksize=5)))
    return np.asarray(results.mean(axis=0))


TESTBEDS = {
    "gaussian": print_gaussian_results,
    "segments": print_segment_results,
    "off_policy": print_off_policy_results,
}


def run_testbeds(names: list[str]) -> None:
    for name in names:
        if name not in TESTBEDS:
            sys.exit(f"Test bed {name!r} does not exist; expected one of {', '.join(TESTBEDS)}")
    for name in names:
        TESTBEDS[name]()


if __name__ == "__main__":
    run_testbeds(sys.argv[1:] or list(TESTBEDS))
