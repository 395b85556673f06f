import pytest

from armlane.errors import InputError
from armlane.lab.evaluation import create_evaluation_split, evaluate_arms
from armlane.lifecycle.routing_config import RoutingConfig
from tests.harness.data import ImportedInteraction, make_clustered_ratings, make_dataset


def make_clustered_dataset():
    rows = [
        ImportedInteraction(user, item, 0, stars) for user, item, stars in make_clustered_ratings()
    ]
    return make_dataset(rows, hit_threshold=4)


def make_timed_dataset(new_item_ratings=(5, 5, 4, 4)):
    """Sixteen two-star ratings are followed by the ratings of a new item."""
    rows = [ImportedInteraction(str(user), item, 1.6e9, 2) for user in range(8) for item in "ab"]
    for user, stars in enumerate(new_item_ratings):
        rows.append(ImportedInteraction(str(user), "new", 1.7e9, stars))
    return make_dataset(rows, hit_threshold=4)


def evaluate(dataset, kind, arms, rng, *, has_ratings=True):
    split = create_evaluation_split(dataset, kind, 0.2, rng)
    return dict(evaluate_arms(split, RoutingConfig(arms=arms), 10, rng, has_ratings=has_ratings))


def test_personalised_arm_is_more_accurate_and_less_diverse_than_random(rng):
    results = evaluate(make_clustered_dataset(), "random", ["random", "ease"], rng)
    assert results["ease"].ndcg > 5 * results["random"].ndcg
    assert results["ease"].diversity < results["random"].diversity


def test_time_split_holds_out_latest_ratings(rng):
    split = create_evaluation_split(make_timed_dataset(), "time", 0.2, rng)
    assert split.training_data.interactions.entries.timestamps.tolist() == [1.6e9] * 16
    assert split.training_data.sequences.timestamps.tolist() == [1.6e9] * 16
    assert split.held_out.entries.timestamps.tolist() == [1.7e9] * 4


def test_time_split_without_timestamps_is_rejected(rng):
    with pytest.raises(InputError, match="--split random"):
        create_evaluation_split(make_clustered_dataset(), "time", 0.2, rng)


def test_split_without_held_out_hits_is_rejected(rng):
    with pytest.raises(InputError, match="No hits are held out"):
        create_evaluation_split(make_timed_dataset([1, 1, 1, 1]), "time", 0.2, rng)


def test_rating_errors_are_in_stars(rng):
    result = evaluate(make_timed_dataset(), "time", ["average_rating"], rng)["average_rating"]
    assert [result.mae, result.mse, result.rmse] == pytest.approx([2.5, 6.5, 6.5**0.5])


@pytest.mark.parametrize(("arm", "has_ratings"), [("popularity", True), ("average_rating", False)])
def test_rating_errors_need_ratings_and_predicting_arm(arm, has_ratings, rng):
    results = evaluate(make_timed_dataset(), "time", [arm], rng, has_ratings=has_ratings)
    assert results[arm].mae is None


def test_ensemble_is_evaluated_with_its_members(rng):
    results = evaluate(make_clustered_dataset(), "random", ["random", "ensemble"], rng)
    assert results["ensemble"].ndcg > 5 * results["random"].ndcg
