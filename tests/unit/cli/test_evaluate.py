import json

import pytest

from armlane.errors import InputError

PAST_RATINGS = [(user, item, 2, 1_600_000_000) for user in range(8) for item in ("a", "b")]
FUTURE_RATINGS = [(user, "new", stars, 1_700_000_000) for user, stars in enumerate([5, 5, 4, 4])]
OPTIONS = ["--arms", "popularity,average_rating", "--k", 1]


@pytest.fixture
def ratings_path(write_table):
    return write_table(PAST_RATINGS + FUTURE_RATINGS)


def test_json_has_the_published_field_names(run_command, ratings_path):
    metrics = json.loads(run_command("evaluate", ratings_path, *OPTIONS, "--json").out)

    assert list(metrics) == ["popularity", "average_rating"]
    assert " ".join(metrics["popularity"]) == (
        "precision recall f1 ndcg coverage novelty diversity fit_seconds mae mse rmse"
    )


def test_rating_errors_are_tabulated_only_for_arms_that_predict_ratings(run_command, ratings_path):
    lines = run_command("evaluate", ratings_path, *OPTIONS).out.splitlines()

    # Every past rating is 2, so the errors are 3, 3, 2 and 2 stars.
    assert [line.split() for line in lines[-2:]] == [
        ["Arm", "MAE", "MSE", "RMSE"],
        ["average_rating", "2.5000", "6.5000", "2.5495"],
    ]


def test_split_is_by_time_when_every_row_has_one(run_command, ratings_path):
    output = run_command("evaluate", ratings_path, *OPTIONS)

    assert "A time split, with lists of 1 for 4 users." in output.err


def test_split_is_random_without_times(run_command, write_table):
    path = write_table([(user, item) for user in range(20) for item in range(5)])

    assert "A random split" in run_command("evaluate", path, *OPTIONS).err


def test_time_split_is_refused_without_times(run_command, write_table):
    path = write_table([(user, item) for user in range(20) for item in range(5)])

    with pytest.raises(InputError, match="--split random"):
        run_command("evaluate", path, "--split", "time")
