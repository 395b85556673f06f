from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlane.reporting.builder import ReportBuilder
from armlane.reporting.lift_history import MAX_STEP_COUNT, load_lift_history, split_into_steps
from tests.harness.history import AgedInstallation


@given(st.integers(1, 5000), st.integers(0, 5000))
def test_few_steps_cover_the_epochs_in_order(start, length):
    epochs = range(start, start + length)
    steps = split_into_steps(epochs)
    assert list(chain.from_iterable(steps)) == list(epochs)
    assert all(steps)
    assert len(steps) <= MAX_STEP_COUNT + 1


def test_interval_narrows_to_that_of_the_report(settings, database):
    AgedInstallation(settings, database, epoch_count=30, segment_count=1, arms=["mf", "ease"])
    report = ReportBuilder(settings, database).build_report("default", control="mf")
    first, *_, last = load_lift_history(database, report, settings.significance).values()
    assert last["ease"].model_dump() == pytest.approx(report.arms["ease"].lift.model_dump())
    assert first["ease"].low < last["ease"].low
