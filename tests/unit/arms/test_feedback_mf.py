import numpy as np
import pytest

from armlane.arms.feedback_mf import FeedbackWeighting
from armlane.data.events import EventType
from tests.harness.arms import fit_and_score, make_new_user_queries
from tests.harness.data import EventRow, make_clustered_data, make_training_data


@pytest.mark.parametrize("is_dismissed", [False, True])
def test_misses_lower_the_scores_of_their_cluster_only(is_dismissed):
    impressions = [(0, item) for item in range(10)]
    dismissals = [
        EventRow(user, item, EventType.DISMISS, grade=0, is_attributed=True)
        for user, item in impressions
        if is_dismissed
    ]
    queries = make_new_user_queries(dismissals, 2, 160, impressions)

    after_misses, without_history = fit_and_score("feedback_mf", make_clustered_data(), queries)

    assert after_misses[10:20].mean() < 0.6 * without_history[10:20].mean()
    assert after_misses[20:].mean() > 0.8 * without_history[20:].mean()


def test_new_user_is_scored_by_hit_rate_rather_than_hit_count():
    """Item 0 has 100 hits in 1,000 impressions, and item 1 has 50 in 100."""
    impressions = [(user, int(user >= 1000)) for user in range(1100)]
    clicked_pairs = impressions[:1000:10] + impressions[1000::2]
    clicks = [EventRow(user, item, is_attributed=True) for user, item in clicked_pairs]
    data = make_training_data(clicks, user_count=1101, item_count=2, impressions=impressions)
    assert fit_and_score("feedback_mf", data)[-1] == pytest.approx([0.1, 0.5], abs=0.06)


def test_unobserved_weight_grows_with_organic_interactions_and_falls_with_served_hits():
    organic_clicks = [EventRow(user, item) for user in (1, 2) for item in range(15)]
    served_click = EventRow(user=2, item=15, is_attributed=True)
    data = make_training_data([*organic_clicks, served_click], user_count=3, item_count=16)
    weighting = FeedbackWeighting(low_rating_target=0.35, half_weight_count=15.0, served_weight=1.0)

    terms = weighting.build_terms(data.interactions)

    np.testing.assert_allclose(terms.unobserved_weights, [0, 15 / 30, 15 / 60])
