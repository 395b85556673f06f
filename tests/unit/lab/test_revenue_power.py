import numpy as np

from armlane.lab.revenue_power import generate_values, measure_detection_rates


def measure_rates(lift, run_count):
    rng = np.random.default_rng(0)
    values = generate_values(rng)
    return measure_detection_rates(values, cap=500, lift=lift, run_count=run_count, rng=rng)


def test_verdict_on_amounts_far_below_their_cap_is_nearly_as_powerful_as_asymptotic_test():
    rates = measure_rates(lift=0.2, run_count=60)
    assert rates.verdict >= 0.8 * rates.asymptotic > 0.3


def test_equal_arms_rarely_have_a_winner():
    assert measure_rates(lift=0, run_count=20).verdict <= 0.05
