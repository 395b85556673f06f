from dataclasses import replace

import pytest

from armlane.errors import ErrorCode, InputError, UnavailableError
from armlane.lifecycle.placement_config import Experiment, Holdout
from armlane.reporting.builder import ReportBuilder
from armlane.reporting.schemas import Check
from tests.harness.plans import make_epoch
from tests.harness.records import make_impression

WORKER_CHECK = Check(name="worker", ok=True, detail="")


@pytest.fixture
def build_report(settings, database):
    def build(now=10_000, placement="default", **options):
        return ReportBuilder(settings, database, lambda: now).build_report(placement, **options)

    return build


def store_one_user_per_epoch(store_epoch, epoch_count, **plan_fields):
    """Epoch N starts at 100 N seconds, and has one new user, who hits."""
    for number in range(1, epoch_count + 1):
        epoch = make_epoch(number, started_at=100 * number, **plan_fields)
        impression = make_impression(str(number), user_id=f"u{number}")
        store_epoch(epoch, [impression], hit_ids=[impression.id])


def test_report_before_first_epoch_is_unavailable(build_report):
    with pytest.raises(UnavailableError, match="has not run yet"):
        build_report()


@pytest.mark.parametrize(("now", "closed_epoch"), [(231, 0), (232, 1), (10_000, 2)])
def test_users_count_once_their_attribution_windows_close(
    now, closed_epoch, store_epoch, build_report
):
    store_one_user_per_epoch(store_epoch, epoch_count=3)
    report = build_report(now)
    assert report.closed_through == closed_epoch
    assert report.arms["mf"].users == closed_epoch
    assert report.arms["mf"].served == 3


def test_settled_epoch_is_closed_at_once(store_epoch, build_report):
    store_one_user_per_epoch(store_epoch, epoch_count=1)
    store_epoch(replace(make_epoch(2, started_at=200), settled_epoch=1))
    report = build_report(now=200)
    assert report.closed_through == 1
    assert report.format_rate("mf") == "100.00%"


def test_sticky_users_count_after_their_follow_up(store_epoch, build_report):
    experiment = Experiment(sticky=True, follow_up_epochs=3)
    store_one_user_per_epoch(store_epoch, epoch_count=5, experiment=experiment)
    assert build_report().arms["mf"].users == 2


def test_ended_experiment_counts_all_its_users(store_epoch, build_report):
    experiment = Experiment(sticky=True, follow_up_epochs=3)
    store_one_user_per_epoch(store_epoch, epoch_count=2, experiment=experiment)
    store_epoch(make_epoch(3, started_at=300, experiment=Experiment(number=2, first_epoch=3)))
    report = build_report(experiment_number=1, service_checks=[WORKER_CHECK])
    assert not report.running
    assert report.arms["mf"].users == 2
    assert [check.name for check in report.health] == ["sample_ratio"]
    assert build_report().arms["mf"].served == 0


def test_holdout_users_count_after_their_follow_up(store_epoch, build_report):
    holdout = Holdout(share=0.5, first_epoch=1, follow_up_epochs=2)
    store_one_user_per_epoch(store_epoch, epoch_count=5, holdout=holdout)
    report = build_report()
    assert (report.holdout.users, report.holdout.other_users) == (0, 3)
    assert list(report.arms) == ["mf"]


def test_checks_of_the_service_follow_those_of_the_experiment(store_epoch, build_report):
    store_epoch(make_epoch(1))
    names = ["sample_ratio", "fallbacks", "models", "attribution"]
    assert [check.name for check in build_report().health] == names
    report = build_report(service_checks=[WORKER_CHECK])
    assert [check.name for check in report.health] == [*names, "worker"]


@pytest.mark.parametrize(
    ("options", "expected_field", "expected_code"),
    [
        ({"experiment_number": 9}, "experiment", ErrorCode.UNKNOWN_EXPERIMENT),
        ({"control": "ease"}, "control", ErrorCode.UNKNOWN_ARM),
        ({"placement": "basket"}, "placement", ErrorCode.UNKNOWN_PLACEMENT),
    ],
)
def test_unknown_name_is_rejected(
    options, expected_field, expected_code, store_epoch, build_report
):
    store_epoch(make_epoch(1))
    with pytest.raises(InputError) as error:
        build_report(**options)
    assert error.value.field == expected_field
    assert error.value.code == expected_code


def test_sticky_experiment_has_provisional_figures_during_the_follow_up(store_epoch, build_report):
    experiment = Experiment(sticky=True, follow_up_epochs=168)
    store_one_user_per_epoch(store_epoch, epoch_count=3, experiment=experiment)
    report = build_report()
    assert (report.arms["mf"].users, report.arms["mf"].provisional_users) == (0, 3)
    assert report.format_rate("mf") == "100.00% so far"
    assert report.format_figures("mf") == ["100.00%", "0.00%", "0.00", "0.0%"]


def test_change_by_an_administrator_does_not_end_a_follow_up(store_epoch, build_report):
    experiment = Experiment(sticky=True, follow_up_epochs=2)
    store_one_user_per_epoch(store_epoch, epoch_count=1, experiment=experiment)
    for number in (2, 3, 4):
        epoch = make_epoch(number, started_at=100 * number, experiment=experiment)
        store_epoch(replace(epoch, trigger="change"))
    assert build_report().arms["mf"].users == 0


def test_goal_on_purchases_waits_for_their_longer_window(store_epoch, build_report):
    store_one_user_per_epoch(store_epoch, epoch_count=3, experiment=Experiment(reward="conversion"))
    assert build_report(now=10_000).closed_through == 0
    assert build_report(now=1_000_000).closed_through == 2
