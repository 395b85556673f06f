import pytest

from armlane.lab.runner import EpochResult
from armlane.lab.study import Study
from armlane.lab.study_report import StudyReport
from armlane.lab.user_simulator import StartCondition, UserBehaviour
from armlane.lifecycle.routing_config import RoutingConfig

HITS_PER_EPOCH = {"mf": 10, "ease": 30}
DEFAULT_HITS_PER_EPOCH = 20


@pytest.fixture
def report():
    study = Study(
        config=RoutingConfig(arms=["mf", "ease"]),
        bandits=["ucb"],
        starts=[StartCondition(unit="users", fraction=0.1)],
        seed_count=1,
        epoch_count=2,
        behaviour=UserBehaviour(),
        sweeps=(),
    )
    runs = []
    for trial in study.list_trials():
        hits = HITS_PER_EPOCH.get(trial.name, DEFAULT_HITS_PER_EPOCH)
        shares = dict.fromkeys(trial.config.arms, 1 / len(trial.config.arms))
        runs.append([EpochResult(hits, epoch * hits / 100, shares) for epoch in (1, 2)])
    return StudyReport(study, runs)


def test_csv_regret_is_cumulative_against_best_single_arm(report):
    header, *rows = report.generate_csv_rows()
    assert ",".join(header) == "start,group,name,seed,epoch,hits,recall,regret,share_mf,share_ease"
    assert rows[:3] == [
        ["users:0.1", "Single arms", "mf", 0, 1, 10, 0.1, 20, 1, 0],
        ["users:0.1", "Single arms", "mf", 0, 2, 10, 0.2, 40, 1, 0],
        ["users:0.1", "Single arms", "ease", 0, 1, 30, 0.3, 0, 0, 1],
    ]


def test_html_ranks_strategies_by_final_recall(report):
    html = report.render_html("ratings.csv")
    assert "Regret against ease" in html
    assert html.index("<th>ease</th>") < html.index("<th>case 1</th>") < html.index("<th>mf</th>")
