"""A whole study, run in a process pool, and its report in a browser."""

import pytest

from armlane.lab.study import SWEEPS, Study
from armlane.lab.study_report import StudyReport
from armlane.lab.user_simulator import StartCondition, UserBehaviour
from armlane.settings import load_settings
from tests.harness.data import ImportedInteraction, make_clustered_ratings, make_dataset

SINGLE_ARM_COUNT = 4
CASE_TRIAL_COUNT = 2 + 2 * 4
SWEEP_COUNT = 5
VALUES_PER_SWEEP = 5
SEED_COUNT = 2
EPOCH_COUNT = 3


@pytest.fixture(scope="module")
def report():
    rows = [
        ImportedInteraction(user, item, 0, stars) for user, item, stars in make_clustered_ratings()
    ]
    dataset = make_dataset(rows, hit_threshold=4)
    study = Study(
        config=load_settings(preset="thesis").routing,
        bandits=["epsilon_greedy", "thompson", "ucb", "exp3"],
        starts=[StartCondition(unit="ratings", fraction=0.4)],
        seed_count=SEED_COUNT,
        epoch_count=EPOCH_COUNT,
        behaviour=UserBehaviour(),
        sweeps=SWEEPS,
    )
    return StudyReport(study, list(study.run_trials(dataset, process_count=2)))


@pytest.fixture
def csv_rows(report):
    header, *rows = report.generate_csv_rows()
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture
def report_url(report, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(report.render_html("ratings.csv"), "utf-8")
    return path.as_uri()


def test_csv_has_row_for_each_trial_seed_and_epoch(csv_rows):
    trial_count = SINGLE_ARM_COUNT + CASE_TRIAL_COUNT + SWEEP_COUNT * VALUES_PER_SWEEP
    assert len(csv_rows) == trial_count * SEED_COUNT * EPOCH_COUNT


def test_random_arm_has_high_regret_against_personalised_arm(csv_rows):
    final_regret = {row["name"]: row["regret"] for row in csv_rows if row["group"] == "Single arms"}
    assert final_regret["random"] > 100
    assert 0 in (final_regret["mf"], final_regret["user_knn"])


def test_report_loads_no_other_resource(report_url, page):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(report_url)
    assert requested_urls == [report_url]


def test_report_shows_every_strategy_and_figure(report_url, page):
    page.goto(report_url)
    assert page.locator("tbody tr").count() == SINGLE_ARM_COUNT + CASE_TRIAL_COUNT
    recall_and_regret_figure_count = 4 + 3
    figure_count = recall_and_regret_figure_count + CASE_TRIAL_COUNT + SWEEP_COUNT
    assert page.get_by_role("img").count() == figure_count
    assert page.locator("polyline").first.bounding_box()["width"] > 200
