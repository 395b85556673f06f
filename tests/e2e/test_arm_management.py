"""Adding, pausing and retiring arms while serving, and arms whose fit fails."""

from types import SimpleNamespace

import pytest

from tests.harness.database import import_clustered_ratings
from tests.harness.scenarios import get_arms, get_error, make_user_ids

ARM_THAT_FITS_ONCE = """
from armlane.arms.popularity import Popularity

class FitsOnce(Popularity):
    def fit(self, data, previous, rng):
        assert previous is None
        return super().fit(data, previous, rng)
"""


class TestArmChanges:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        import_clustered_ratings(class_installation)
        server = class_installation.serve("--arms", "popularity,mf")
        scenario = SimpleNamespace()
        wide_arm = {"name": "wide", "settings": {"algorithm": "mf", "factors": 20}}
        server.call("PUT", "/admin/arms", wide_arm)
        scenario.recommendations = server.recommend_all(make_user_ids(60))

        server.call("PUT", "/admin/arms", {"name": "wide", "paused": True})
        server.call("DELETE", "/admin/arms", name="mf")
        scenario.last_arm_response = server.http.delete("/admin/arms?name=popularity")
        singular_arm = {"name": "singular", "settings": {"algorithm": "mf", "confidence": 1e300}}
        scenario.singular_arm_response = server.http.put("/admin/arms", json=singular_arm)
        server.stop()

        server = class_installation.serve("--arms", "popularity,mf")
        scenario.shares_after_restart = server.get_stats()["shares"]
        scenario.arms_after_resume = server.call("PUT", "/admin/arms", {"name": "wide"})
        scenario.report = server.get_report()
        return scenario

    def test_added_arm_serves_at_once(self, scenario):
        assert set(get_arms(scenario.recommendations)) == {"popularity", "mf", "wide"}
        assert not any(recommendation["fallback"] for recommendation in scenario.recommendations)

    def test_last_active_arm_cannot_be_retired(self, scenario):
        error = get_error(scenario.last_arm_response)
        assert (error.status, error.code) == (422, "invalid_input")

    def test_arm_that_cannot_be_fitted_is_refused(self, scenario):
        error = get_error(scenario.singular_arm_response)
        assert (error.status, error.code) == (422, "fit_failed")
        assert "singular" not in scenario.arms_after_resume

    def test_paused_and_retired_arms_get_no_traffic_after_a_restart(self, scenario):
        assert scenario.shares_after_restart == {"popularity": 1}

    def test_resumed_arm_keeps_its_settings(self, scenario):
        assert scenario.arms_after_resume["wide"]["settings"]["factors"] == 20

    def test_retired_arm_stays_in_the_report_without_a_share(self, scenario):
        assert scenario.arms_after_resume["mf"]["state"] == "retired"
        assert scenario.report["arms"]["mf"]["share"] is None


def test_failed_refit_is_still_reported_after_an_unrelated_change(embedded):
    embedded.install_plugin_arm("once", "FitsOnce", ARM_THAT_FITS_ONCE)
    import_clustered_ratings(embedded)
    server = embedded.serve("--arms", "once,popularity")
    assert list(server.end_epoch()["failures"]) == ["once"]
    server.pin_arm("popularity")
    assert list(server.list_epochs()[0]["failures"]) == ["once"]
