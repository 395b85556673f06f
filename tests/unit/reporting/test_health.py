import pytest

from armlane.data.events import AttributionCounts
from armlane.reporting import health
from armlane.stats.counts import ArmCounts
from tests.harness.plans import make_plan


@pytest.mark.parametrize(("mf_user_count", "is_ok"), [(1020, True), (1300, False)])
def test_sample_ratio_check_compares_users_with_shares(mf_user_count, is_ok):
    counts = [
        ArmCounts.from_user_hits(epoch=1, arm=arm, share=0.5, user_count=user_count, hit_count=0)
        for arm, user_count in {"mf": mf_user_count, "ease": 1000}.items()
    ]
    assert health.check_sample_ratio(counts, ["mf", "ease"]).ok == is_ok


@pytest.mark.parametrize(
    ("epoch", "impression_count", "fallback_count", "is_ok"),
    [
        pytest.param(7, 100, 51, False, id="majority"),
        pytest.param(7, 100, 50, True, id="half"),
        pytest.param(7, 19, 19, True, id="small_sample"),
        pytest.param(6, 100, 100, True, id="not_recent"),
    ],
)
def test_fallback_check_needs_recent_majority(epoch, impression_count, fallback_count, is_ok):
    counts = ArmCounts(
        epoch=epoch,
        arm="mf",
        share=1,
        impression_count=impression_count,
        fallback_count=fallback_count,
    )
    assert health.check_fallbacks([counts], make_plan(epoch=30)).ok == is_ok


def test_model_check_names_failed_arm():
    check = health.check_models({"ease": "MemoryError"}, age_seconds=0, epoch_seconds=3600)
    assert not check.ok
    assert check.detail == "The fit of ease failed: MemoryError."


@pytest.mark.parametrize(
    ("age_seconds", "epoch_seconds", "is_ok"),
    [(7200, 3600, True), (7300, 3600, False), (10**6, 0, True)],
)
def test_model_check_fails_after_two_missed_epochs(age_seconds, epoch_seconds, is_ok):
    assert health.check_models({}, age_seconds, epoch_seconds).ok == is_ok


@pytest.mark.parametrize(
    ("attributed_count", "with_id_count", "unmatched_count", "impression_count", "is_ok"),
    [
        pytest.param(90, 100, 10, 100, True, id="few_unmatched"),
        pytest.param(89, 100, 11, 100, False, id="many_unmatched"),
        pytest.param(1, 19, 18, 100, True, id="small_sample"),
        pytest.param(0, 0, 0, 100, False, id="none_attributed"),
        pytest.param(0, 0, 0, 0, True, id="no_impressions"),
    ],
)
def test_attribution_check_needs_matching_events(
    attributed_count, with_id_count, unmatched_count, impression_count, is_ok
):
    recent = AttributionCounts(
        event_count=100,
        attributed_count=attributed_count,
        with_recommendation_id_count=with_id_count,
        unmatched_count=unmatched_count,
    )
    assert health.check_attribution(recent, impression_count).ok == is_ok


def test_checks_without_traffic_have_no_data():
    checks = [
        health.check_sample_ratio([], ["mf", "ease"]),
        health.check_fallbacks([], make_plan()),
        health.check_attribution(AttributionCounts(0, 0, 0, 0), impression_count=0),
    ]
    assert not any(check.has_data for check in checks)
    assert all(check.detail.startswith("No data") for check in checks)
