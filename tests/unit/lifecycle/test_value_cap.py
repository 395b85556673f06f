import pytest

from armlane.lifecycle.value_cap import choose_value_cap


@pytest.mark.parametrize(
    ("buyer_totals", "expected_cap"),
    [([], 1000), ([5, 20], 1000), ([5, 20_000], 20_000), ([*range(1, 101), 10**6], 100)],
    ids=["no buyers", "few small buyers", "few large buyers", "outlier"],
)
def test_cap_follows_earlier_spending(buyer_totals, expected_cap):
    assert choose_value_cap(buyer_totals) == expected_cap
