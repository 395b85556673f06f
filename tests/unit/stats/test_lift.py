import pytest

from armlane.stats.lift import Lift


@pytest.mark.parametrize(
    ("lift", "expected_text"),
    [
        (Lift(estimate=0.2, low=-0.05, high=0.5), "+20.0% (-5.0% to +50.0%)"),
        (Lift(estimate=0.2, low=0.1, high=None), "+20.0% (+10.0% or more)"),
        (Lift(estimate=None, low=-1, high=None), "-100.0% or more"),
    ],
)
def test_text_omits_unbounded_values(lift, expected_text):
    assert str(lift) == expected_text
