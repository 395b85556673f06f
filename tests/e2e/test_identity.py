"""One person across login, in a sticky experiment, and their erasure from the data directory."""

from types import SimpleNamespace

import pytest

from armlane.storage.sql.metric_repository import MetricRepository
from tests.harness.database import open_database
from tests.harness.installation import make_click
from tests.harness.scenarios import get_arms, make_user_ids
from tests.harness.waiting import wait_until

VISITOR_IDS = make_user_ids(40, prefix="visitor-")
USER_IDS = make_user_ids(40, prefix="customer-")
# These two are no prefixes of other ids.
ERASED_USER_ID = USER_IDS[-1]
ERASED_VISITOR_ID = VISITOR_IDS[-1]


def find_files(directory, text):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return [path.name for path in paths if text.encode() in path.read_bytes()]


@pytest.fixture(scope="module")
def scenario(module_installation):
    server = module_installation.serve("--arms", "popularity,random")
    server.put_items("lamp", "stove", "tent")
    server.call("POST", "/admin/experiments", {"sticky": True})
    scenario = SimpleNamespace(directory=module_installation.data_directory)

    visitor_lists = server.recommend_all(VISITOR_IDS)
    for recommendation, user_id in zip(visitor_lists, USER_IDS, strict=True):
        merge = {"visitor_id": recommendation["user_id"], "user_id": user_id}
        server.call("POST", "/users/merge", merge)
        purchase = make_click(recommendation, user_id=user_id, type="purchase", quantity=2)
        server.send_feedback(purchase | {"recommendation_id": None})
    scenario.visitor_arms = get_arms(visitor_lists)
    scenario.live_arms = get_arms(server.recommend_all(USER_IDS))
    server.end_epoch()
    scenario.retrained_arms = get_arms(server.recommend_all(USER_IDS))
    scenario.hit_count = server.get_total("hits")
    with open_database(module_installation) as database:
        scenario.counts = MetricRepository(database).list_counts("default")
    scenario.records = server.call("GET", "/admin/users", user_id=ERASED_USER_ID)
    scenario.exported_rows = module_installation.export_rows("feedback", "--user", ERASED_USER_ID)

    rejected_path = scenario.directory / "rejected" / "orders.csv.csv"
    rejected_path.parent.mkdir(exist_ok=True)
    rejected_path.write_text(f"line,reason,user,item\n2,no item,{ERASED_USER_ID},\n")
    server.call("DELETE", "/admin/users", user_id=ERASED_USER_ID)
    server.end_epoch()
    server.end_epoch()
    scenario.erased_records = server.call("GET", "/admin/users", user_id=ERASED_USER_ID)
    return scenario


def test_user_keeps_the_visitors_arm(scenario):
    assert set(scenario.visitor_arms) == {"popularity", "random"}
    assert scenario.live_arms == scenario.retrained_arms == scenario.visitor_arms


def test_forty_logins_count_as_forty_users_and_forty_hits(scenario):
    assert scenario.hit_count == 40
    for arm in ("popularity", "random"):
        statistics = [
            row.metrics["hit"] for row in scenario.counts if row.arm == arm and row.metrics
        ]
        assert sum(each.count for each in statistics) == scenario.visitor_arms.count(arm)
        assert sum(each.sum for each in statistics) == scenario.visitor_arms.count(arm)


def test_access_request_returns_the_records_of_both_ids(scenario):
    records = scenario.records
    [purchase] = records["feedback"]
    assert records["merged_ids"] == [ERASED_VISITOR_ID]
    assert len(records["recommendations"]) == 3
    assert purchase["attributed_to"] == records["recommendations"][0]["recommendation_id"]
    assert [exposure["arm"] for exposure in records["exposures"]] == scenario.visitor_arms[-1:]


def test_export_is_limited_to_the_user(scenario):
    [row] = scenario.exported_rows
    assert (row["user_id"], float(row["quantity"])) == (ERASED_USER_ID, 2)


def test_erased_user_has_only_an_erasure_time(scenario):
    fields = {name for name, value in scenario.erased_records.items() if value}
    assert fields == {"user_id", "erased_at"}


@pytest.mark.parametrize("erased_id", [ERASED_USER_ID, ERASED_VISITOR_ID])
def test_erased_id_is_in_no_file_after_two_epochs(scenario, erased_id):
    # The worker deletes the artifacts after it has published the epoch.
    wait_until(
        lambda: not find_files(scenario.directory, erased_id), ignored_errors=[FileNotFoundError]
    )
    assert find_files(scenario.directory, USER_IDS[-2])
