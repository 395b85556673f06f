import numpy as np
import pytest

from armlane.bandits.exp3 import Exp3
from tests.harness.statistics import make_statistics


def test_shares_follow_the_published_update():
    weights = np.exp(0.1 * np.array([4 / 0.5, 6 / 0.25, 0]) / 3)
    shares = Exp3().allocate_shares(make_statistics([(20, 4), (10, 6), (10, 0)]))
    assert shares == pytest.approx(0.9 * weights / weights.sum() + 0.1 / 3)
