"""The contract that every bandit meets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlane.bandits import Bandits
from tests.harness.statistics import make_statistics

pytestmark = pytest.mark.parametrize("name", Bandits.model_fields)

arm_results = st.integers(0, 10**7).flatmap(
    lambda user_count: st.tuples(st.just(user_count), st.integers(0, user_count))
)
histories = st.lists(st.tuples(arm_results, arm_results, arm_results), max_size=4)


def allocate_shares(name, epochs):
    return Bandits().get_bandit(name).allocate_shares(make_statistics(*epochs))


@given(epochs=histories)
def test_shares_are_a_probability_distribution(name, epochs):
    shares = allocate_shares(name, epochs)
    assert (shares >= 0).all()
    assert shares.sum() == pytest.approx(1)


@given(epochs=histories)
def test_shares_do_not_depend_on_the_order_of_arms(name, epochs):
    reversed_shares = allocate_shares(name, [pairs[::-1] for pairs in epochs])
    assert reversed_shares[::-1] == pytest.approx(allocate_shares(name, epochs), abs=1e-6)


@pytest.mark.parametrize(
    "epochs", [[], [[(3333, 0)] * 3], [[(100, 7)] * 3]], ids=["no data", "no hits", "tie"]
)
def test_indistinguishable_arms_get_an_even_split(name, epochs):
    assert allocate_shares(name, epochs) == pytest.approx([1 / 3] * 3)


def test_highest_hit_rate_gets_more_traffic_than_highest_hit_count(name):
    assert allocate_shares(name, [[(90_000, 9000), (5000, 1500), (5000, 250)]]).argmax() == 1
