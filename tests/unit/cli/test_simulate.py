import json
from itertools import accumulate

import pytest

from tests.harness.data import make_clustered_ratings

OPTIONS = ["--arms", "random,popularity", "--start", "ratings:0.5", "--epochs", 3]
HIDDEN_HIT_COUNT = 1200  # Half of 240 users' 10 ratings.


@pytest.fixture
def ratings_path(write_table):
    return write_table(make_clustered_ratings())


def test_json_has_one_entry_for_each_epoch(run_command, ratings_path):
    result = json.loads(run_command("simulate", ratings_path, *OPTIONS, "--json").out)

    assert list(result) == ["hits", "recall", "shares"]
    assert [list(shares) for shares in result["shares"]] == [["random", "popularity"]] * 3
    expected_recall = [count / HIDDEN_HIT_COUNT for count in accumulate(result["hits"])]
    assert result["recall"] == pytest.approx(expected_recall)


def test_same_seed_gives_the_same_output(run_command, ratings_path):
    first_output = run_command("simulate", ratings_path, *OPTIONS, "--seed", 7).out
    second_output = run_command("simulate", ratings_path, *OPTIONS, "--seed", 7).out

    assert first_output == second_output


def test_text_has_a_line_for_each_epoch_and_each_arm(run_command, ratings_path):
    lines = run_command("simulate", ratings_path, *OPTIONS).out.splitlines()

    labels = [line.split()[0] for line in lines if line.strip()]
    assert labels == ["Epoch", "1", "2", "3", "Arm", "random", "popularity"]
