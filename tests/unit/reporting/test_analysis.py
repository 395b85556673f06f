import pytest

from armlane.lifecycle.count_summary import CountSummary
from armlane.lifecycle.placement_config import Experiment
from armlane.lifecycle.routing_config import Lifecycle
from armlane.reporting.analysis import ExperimentAnalysis
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import MetricStatistics
from tests.harness.plans import make_plan

EVEN_SHARES = {"mf": 0.5, "ease": 0.5}


def make_counts(hit_rates, user_count=1000):
    """Return ten epochs in which each arm has `user_count` users and exactly its hit rate."""
    return [
        ArmCounts.from_user_hits(
            epoch=epoch,
            arm=arm,
            share=1 / len(hit_rates),
            user_count=user_count,
            hit_count=round(hit_rate * user_count),
        )
        for epoch in range(1, 11)
        for arm, hit_rate in hit_rates.items()
    ]


def analyse(counts, shares=EVEN_SHARES, control=None, **config_fields):
    return ExperimentAnalysis(
        make_plan(shares=shares, **config_fields),
        arms=list(dict.fromkeys([*shares, *(row.arm for row in counts)])),
        final=CountSummary.from_counts(counts),
        provisional=CountSummary(),
        control=control,
        significance=0.05,
    )


def build_verdict(analysis, has_impressions=True, is_running=True):
    return analysis.build_verdict(has_impressions=has_impressions, is_running=is_running)


def test_clearly_better_arm_wins():
    verdict = build_verdict(analyse(make_counts({"mf": 0.1, "ease": 0.2})))
    assert (verdict.status, verdict.arm) == ("winner", "ease")
    assert verdict.sentence == "ease wins: it gets a hit from more of its users than any other arm."


def test_equal_arms_with_many_users_are_equivalent():
    verdict = build_verdict(analyse(make_counts({"mf": 0.3, "ease": 0.3}, user_count=50_000)))
    assert (verdict.status, verdict.equivalent) == ("equivalent", ["mf", "ease"])
    assert verdict.sentence.startswith("mf and ease are within 5% of one another")


def test_undecided_verdict_names_beaten_arms_and_rounds_forecast():
    shares = {"mf": 0.4, "ease": 0.4, "random": 0.2}
    counts = make_counts({"mf": 0.2, "ease": 0.21, "random": 0.02}, user_count=200)
    verdict = build_verdict(analyse(counts, shares))
    assert verdict.sentence.startswith("No winner yet, but it is not random.")
    assert f"about {verdict.users_needed:,} more users" in verdict.sentence
    assert len(str(verdict.users_needed).rstrip("0")) <= 2


def test_ended_experiment_has_no_forecast():
    analysis = analyse(make_counts({"mf": 0.2, "ease": 0.2}, user_count=10))
    verdict = build_verdict(analysis, is_running=False)
    assert verdict.sentence == "The experiment ended without a verdict."
    assert verdict.users_needed is None


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"pinned_arm": "mf"}, "pinned to mf"),
        ({"lifecycle": Lifecycle(case=1)}, "Case 1"),
        ({"shares": {"mf": 1, "ease": 0}}, "Only one arm has traffic"),
        ({"experiment": Experiment(sticky=True, follow_up_epochs=7)}, "followed for 7 epochs"),
        ({}, "once its attribution windows have closed"),
    ],
)
def test_verdict_without_final_counts_explains_why(options, expected_text):
    verdict = build_verdict(analyse([], **options))
    assert verdict.status == "undecided"
    assert expected_text in verdict.sentence


def test_verdict_without_impressions_says_so():
    assert "No lists have been served" in build_verdict(analyse([]), has_impressions=False).sentence


def test_verdict_without_hits_says_so():
    verdict = build_verdict(analyse(make_counts({"mf": 0, "ease": 0})))
    assert verdict.sentence == "No winner yet: no closed epoch has a hit."


def test_arm_report_has_rate_and_lift_over_control():
    analysis = analyse(make_counts({"mf": 0.1, "ease": 0.2}))
    report = analysis.build_arm_report("ease")
    assert (report.served, report.hits, report.fallbacks, report.users) == (10_000, 2000, 0, 10_000)
    assert report.rate == pytest.approx(0.2)
    assert report.lift.estimate == pytest.approx(1)
    assert analysis.build_arm_report("mf").lift is None


def test_requested_control_overrides_that_of_experiment():
    counts = make_counts({"mf": 0.1, "ease": 0.2})
    experiment = Experiment(control="ease")
    assert analyse(counts, experiment=experiment).control == "ease"
    assert analyse(counts, experiment=experiment, control="mf").control == "mf"


def test_arm_that_has_left_is_reported_but_cannot_win():
    analysis = analyse(make_counts({"mf": 0.1, "ease": 0.2, "content": 0.4}))
    report = analysis.build_arm_report("content")
    assert report.share is None
    assert report.rate == pytest.approx(0.4)
    assert build_verdict(analysis).arm == "ease"


def test_value_rate_is_in_unit_of_cap():
    metrics = {
        "hit": MetricStatistics(count=100, sum=50, sum_squares=50),
        "value": MetricStatistics(count=100, sum=25, sum_squares=12.5),
    }
    counts = [ArmCounts(epoch=1, arm=arm, share=0.5, metrics=metrics) for arm in EVEN_SHARES]
    analysis = analyse(counts, experiment=Experiment(reward="value", value_cap=80))
    assert analysis.build_arm_report("mf").rate == pytest.approx(20)
