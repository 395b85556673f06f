import pytest

from armlane.bandits.greedy import EpsilonGreedy, Greedy
from tests.harness.statistics import make_statistics


def test_epsilon_is_split_evenly_among_all_arms():
    shares = EpsilonGreedy(epsilon=0.3).allocate_shares(
        make_statistics([(10, 5), (10, 1), (10, 2)])
    )
    assert shares == pytest.approx([0.8, 0.1, 0.1])


@pytest.mark.parametrize(("average", "expected_arm"), [("requests", 1), ("epochs", 0)])
def test_average_selects_the_weighting_of_the_hit_rate(average, expected_arm):
    statistics = make_statistics([(1000, 100), (100, 20), (1, 0)], [(10, 9), (100, 20), (1, 0)])
    assert Greedy(discount=1, average=average).allocate_shares(statistics).argmax() == expected_arm


def test_untried_arm_shares_traffic_with_the_best_arm():
    shares = Greedy().allocate_shares(make_statistics([(10, 5), (10, 1), (0, 0)]))
    assert shares.tolist() == [0.5, 0, 0.5]
