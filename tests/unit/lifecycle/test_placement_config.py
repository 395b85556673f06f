import pytest
from pydantic import ValidationError

from armlane.lifecycle.placement_config import Experiment, ExperimentSpec
from tests.harness.plans import make_config


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"reward": "hit", "value_cap": 10}, "value_cap=10"),
        ({"follow_up_epochs": 5}, "expected sticky=true"),
        ({"arms": ["mf", "mf"]}, "expected distinct arms"),
        ({"design": "interleaved"}, "expected two"),
        ({"design": "interleaved", "arms": ["a", "b", "c"]}, "expected two"),
        ({"design": "interleaved", "arms": ["a", "b"], "reward": "revenue"}, "reward='hit'"),
    ],
)
def test_contradictory_spec_is_rejected(fields, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        ExperimentSpec(**fields)


def test_hits_of_earlier_experiments_are_comparable():
    assert make_config(experiment=Experiment(first_epoch=9)).first_comparable_epoch == 0


def test_values_of_earlier_experiments_are_not_comparable():
    experiment = Experiment(first_epoch=9, reward="value", value_cap=10)
    assert make_config(experiment=experiment).first_comparable_epoch == 9
