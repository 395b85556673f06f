"""`POST /similar`. The item bandit reorders each arm's candidates by a random draw."""

from types import SimpleNamespace

import pytest

from armlane.client import Client
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import API_KEY, get_item_ids, make_click
from tests.harness.scenarios import get_arms, make_item_ids, make_user_ids
from tests.harness.shared_data import get_shared_file

SIMILAR_ARMS = {"item_knn", "session_mf", "mf", "content", "blend"}
CLUSTER_OF_I0 = make_item_ids(1, 20)
VISITOR_IDS = make_user_ids(300, prefix="visitor-")


def request_for_visitors(server, item_id, n):
    """Named users get the same arms in every run, which anonymous requests do not."""
    return [server.recommend_similar(item_id, n, user_id=user_id) for user_id in VISITOR_IDS]


def assert_usual_on_every_arm(recommendations, condition):
    """Assert that `condition(item_ids)` holds for three quarters of each arm's lists.

    The draws are independent, and each arm has at least 40 lists. So a condition that an arm's
    order gives in 98% of draws fails with probability below P(Binomial(40, 0.02) > 10) < 1e-9.
    """
    for arm in SIMILAR_ARMS:
        outcomes = [condition(get_item_ids(each)) for each in recommendations if each["arm"] == arm]
        assert len(outcomes) >= 40
        assert sum(outcomes) >= 0.75 * len(outcomes), arm


class TestRequests:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_installation):
        import_clustered_ratings(class_installation)
        server = class_installation.serve()
        server.put_items("i159", hidden=True)
        return server

    def test_every_arm_finds_the_cluster_of_the_item(self, server):
        recommendations = request_for_visitors(server, "i0", 5)
        assert_usual_on_every_arm(recommendations, lambda ids: len(CLUSTER_OF_I0 & set(ids)) == 5)

    def test_content_arm_falls_back_without_item_details(self, server):
        for recommendation in request_for_visitors(server, "i0", 5):
            assert recommendation["fallback"] == (recommendation["arm"] == "content")

    def test_anonymous_requests_are_spread_over_the_arms(self, server):
        # One of five arms gets none of 80 requests with probability 5 * 0.8**80 < 1e-7.
        recommendations = [server.recommend_similar("i0") for _ in range(80)]
        assert set(get_arms(recommendations)) == SIMILAR_ARMS

    @pytest.mark.parametrize("fields", [{}, {"user_id": "any user"}], ids=str)
    def test_anonymous_impression_is_attributed_to_any_user(self, server, fields):
        click = make_click(server.recommend_similar("i20"), **fields)
        assert server.send_feedback(click)["attributed"] == 1

    def test_impression_of_a_user_is_not_attributed_to_another(self, server):
        click = make_click(server.recommend_similar("i20", user_id="ada"), user_id="bob")
        assert server.send_feedback(click)["attributed"] == 0

    def test_second_anonymous_page_is_new_and_attributed(self, server):
        first_page = server.recommend_similar("i20", 5)
        second_page = server.recommend_similar("i20", 5, after=first_page["recommendation_id"])
        assert set(get_item_ids(second_page)).isdisjoint(get_item_ids(first_page))
        assert server.send_feedback(make_click(second_page, user_id="pager"))["attributed"] == 1

    def test_anchor_hidden_excluded_and_clicked_items_are_filtered(self, server):
        server.send_feedback({"user_id": "clicker", "item_id": "i141"})
        recommendation = server.recommend_similar("i140", 1000, user_id="clicker", exclude=["i142"])
        missing_ids = make_item_ids(0, 160).difference(get_item_ids(recommendation))
        assert missing_ids == {"i140", "i141", "i142", "i159"}

    def test_unknown_anchor_is_not_its_own_candidate(self, server):
        recommendation = server.recommend_similar("absent", candidates=["absent", "i3"])
        assert get_item_ids(recommendation) == ["i3"]

    def test_impression_and_hit_are_counted_in_the_similar_placement(self, server):
        impression_count = server.get_total("served", placement="similar")
        hit_count = server.get_total("hits", placement="similar")
        server.send_feedback(make_click(server.recommend_similar("i20")))
        assert server.get_total("served", placement="similar") == impression_count + 1
        assert server.get_total("hits", placement="similar") == hit_count + 1
        assert server.get_total("served") == 0

    def test_export_has_the_anchor_item(self, server, class_installation):
        recommendation_id = server.recommend_similar("i60")["recommendation_id"]
        server.get_stats()  # makes the worker store the queued impressions
        rows = class_installation.export_rows("recommendations")
        [row] = [row for row in rows if row["recommendation_id"] == recommendation_id]
        assert row["similar_to"] == "i60"

    def test_token_supplies_the_user(self, server):
        with Client(server.url, API_KEY) as backend:
            token = backend.token("eve")
        with Client(server.url, token) as browser:
            assert browser.similar("i0")["user_id"] == "eve"


class TestAfterRetraining:
    CLICKED_ITEM_ID = "i11"

    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        import_clustered_ratings(class_installation)
        class_installation.settings["placement"] = '{"similar": {"case": 2, "traffic_fraction": 1}}'
        server = class_installation.serve()
        scenario = SimpleNamespace(server=server)
        scenario.before_clicks = request_for_visitors(server, "i0", 10)

        # The visitors log in before the epoch ends, and their clicks must still count.
        for visitor_id in make_user_ids(60, prefix="clicker-"):
            recommendation = server.recommend_similar(
                "i0", 19, user_id=visitor_id, candidates=sorted(CLUSTER_OF_I0)
            )
            server.send_feedback(make_click(recommendation, item_id=cls.CLICKED_ITEM_ID))
            server.get_stats()  # makes the worker count the hit
            merge = {"visitor_id": visitor_id, "user_id": f"account of {visitor_id}"}
            server.call("POST", "/users/merge", merge)
        server.put_items("i40", "new", title="Storm lantern", categories=["camping"])
        server.put_items("i41", "i42", title="Teapot", categories=["kitchen"])
        server.end_epoch()
        scenario.after_clicks = request_for_visitors(server, "i0", 10)
        scenario.for_new_item = request_for_visitors(server, "new", 1)

        server.pin_arm("content", placement="similar")
        scenario.from_content_arm = server.recommend_similar("i40", 1)
        return scenario

    def test_frequently_clicked_candidate_rises_to_the_top(self, scenario):
        def is_near_top(item_ids):
            return self.CLICKED_ITEM_ID in item_ids[:2]

        assert_usual_on_every_arm(scenario.before_clicks, lambda ids: not is_near_top(ids))
        assert_usual_on_every_arm(scenario.after_clicks, is_near_top)

    def test_item_without_history_is_matched_by_its_details_on_every_arm(self, scenario):
        assert set(get_arms(scenario.for_new_item)) == SIMILAR_ARMS
        assert all(get_item_ids(each) == ["i40"] for each in scenario.for_new_item)

    def test_content_arm_recommends_an_item_without_history(self, scenario):
        assert get_item_ids(scenario.from_content_arm) == ["new"]


def test_every_arm_finds_the_sequels_of_star_wars(embedded):
    star_wars_id = "50"
    sequel_ids = {"172", "181"}
    embedded.run("import", get_shared_file("ml-100k/u.data"))
    server = embedded.serve("--arms", "popularity")
    recommendations = request_for_visitors(server, star_wars_id, 10)
    assert_usual_on_every_arm(recommendations, sequel_ids.issubset)
