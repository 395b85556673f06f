import numpy as np
import pytest
from scipy.stats import binomtest

from armlane.stats.off_policy import LoggedFeedback

ESTIMATORS = [LoggedFeedback.estimate_self_normalised, LoggedFeedback.estimate_doubly_robust]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimate_corrects_for_unequal_assignment_probabilities(estimator, rng):
    """Arm 1 has hit rates of 0.2 and 0.6 by context, and serves mostly the first context."""
    entry_count = 40_000
    contexts = np.arange(entry_count) % 2
    arm_1_probabilities = np.array([0.9, 0.1])[contexts]
    arms = (rng.random(entry_count) < arm_1_probabilities).astype(int)
    hit_rates = np.array([0.1, 0.3])[contexts] * (1 + arms)
    feedback = LoggedFeedback(
        epochs=np.arange(entry_count) // 4000,
        user_indices=np.arange(entry_count),
        context_indices=contexts,
        arm_indices=arms,
        probabilities=np.where(arms, arm_1_probabilities, 1 - arm_1_probabilities),
        hits=(rng.random(entry_count) < hit_rates).astype(float),
    )
    estimate = estimator(feedback, np.array([[0, 1], [0, 1]]), confidence=0.95)
    assert 0.37 < estimate.low < 0.4 < estimate.high < 0.43


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("hit_count", [0, 12])
def test_logging_policy_gets_wilsons_interval(estimator, hit_count):
    zeros = np.zeros(50, int)
    feedback = LoggedFeedback(
        epochs=zeros,
        user_indices=np.arange(50),
        context_indices=zeros,
        arm_indices=zeros,
        probabilities=np.ones(50),
        hits=(np.arange(50) < hit_count).astype(float),
    )
    interval = binomtest(hit_count, 50).proportion_ci(method="wilson")
    estimate = estimator(feedback, np.ones((1, 1)), confidence=0.95)
    assert estimate == pytest.approx((hit_count / 50, interval.low, interval.high))
