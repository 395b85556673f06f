from types import SimpleNamespace

import numpy as np

from armlane.dashboard.experiment_view import ExperimentView
from armlane.stats.counts import ArmCounts
from armlane.stats.lift import Lift


def make_view(lifts, counts=()):
    arms = {name: SimpleNamespace(lift=lift) for name, lift in lifts.items()}
    report = SimpleNamespace(arms=arms, served_arms=list(arms), control="control")
    return ExperimentView(report=report, epochs=[], counts=counts, lift_history={})


def test_intervals_share_log_scale_of_widest():
    widest = Lift(low=-0.75, estimate=0, high=3)
    narrower = Lift(low=-0.5, estimate=0, high=1)
    view = make_view({"control": None, "mf": widest, "ease": narrower})
    assert view.get_interval_coordinates(widest) == (0, 50, 100)
    assert view.get_interval_coordinates(narrower) == (25, 50, 75)


def test_unbounded_interval_spans_whole_axis():
    unbounded = Lift(low=-1, estimate=None, high=None)
    assert make_view({"mf": unbounded}).get_interval_coordinates(unbounded) == (0, 50, 100)


def test_no_traffic_gives_no_figures():
    assert make_view({"mf": None}).figures == []


def test_hit_rate_is_omitted_for_epoch_with_few_impressions():
    counts = [
        ArmCounts.from_user_hits(epoch=1, arm="mf", share=1, user_count=9, hit_count=9),
        ArmCounts.from_user_hits(epoch=2, arm="mf", share=1, user_count=10, hit_count=2),
    ]
    _, hit_rate_figure = make_view({"mf": None}, counts).figures
    np.testing.assert_array_equal(hit_rate_figure.series[0].line, [np.nan, 0.2])
