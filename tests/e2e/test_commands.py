"""The commands other than `serve`, `api` and `worker`, and the errors that any of them prints."""

import json
import re
import stat
from itertools import accumulate
from types import SimpleNamespace

import pytest

from tests.harness.data import make_clustered_ratings
from tests.harness.installation import make_click
from tests.harness.ports import reserve_port
from tests.harness.shared_data import get_shared_file

USAGE_ERROR_STATUS = 2
PASSWORD = "test-password"


def get_permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


class TestImport:
    @pytest.fixture(scope="class")
    @classmethod
    def results(cls, class_installation):
        """The results of importing the same file twice."""
        rows = [("user", "item", "rating"), ("007", "a", 5), ("7", "a", 3), ("7", "b", "")]
        return [class_installation.import_rows(rows, "--json") for _ in range(2)]

    def test_json_counts_rows_users_items_and_rejections(self, results):
        for result in results:
            assert json.loads(result.stdout) == {"rows": 2, "users": 2, "items": 1, "rejected": 1}

    def test_rejection_is_reported_with_its_line(self, results):
        assert re.search(r"1 rejected .* line 4", results[0].stderr)

    def test_rejected_row_is_written_to_a_file(self, results, class_installation):
        path = class_installation.data_directory / "rejected" / "ratings.csv.csv"
        expected_lines = ["line,reason,user,item,rating", "4,no value,,,"]
        assert path.read_text().splitlines() == expected_lines

    def test_data_directory_is_private(self, results, class_installation):
        assert get_permissions(class_installation.data_directory) == 0o700

    def test_second_import_adds_no_rows(self, results, class_installation):
        rows = class_installation.export_rows("feedback")
        assert [(row["user_id"], row["positive"]) for row in rows] == [("007", "1"), ("7", "0")]


def test_dry_run_shows_the_parsed_rows_and_stores_nothing(embedded):
    rows = [("Customer", "SKU", "Date"), ("007", "NA", "25.10.2020")]
    result = embedded.import_rows(rows, "--dry-run")
    assert '"item_id": "NA", "type": "click", "occurred_at": "2020-10-25T00:00:00' in result.stderr
    assert "Would import 1 row" in result.stdout
    assert not embedded.data_directory.exists()


def test_data_directory_is_private_when_a_rejected_row_creates_it(embedded):
    embedded.import_rows([("item_id", "title"), ("", "No id"), ("1", "Lamp")])
    assert (embedded.data_directory / "rejected").is_dir()
    assert get_permissions(embedded.data_directory) == 0o700


def test_movielens_imports_with_its_published_size(embedded):
    result = embedded.run("import", get_shared_file("ml-100k/u.data"), "--json")
    expected_counts = {"rows": 100_000, "users": 943, "items": 1682, "rejected": 0}
    assert json.loads(result.stdout) == expected_counts
    assert "4 or more" in result.stderr


class TestExport:
    FORMULA = "=1+1"

    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        server = class_installation.serve("--arms", "random,popularity")
        server.put_items("lamp")
        click = make_click(server.recommend(cls.FORMULA), event_id="e1")
        server.send_feedback(click)
        server.stop()
        [event] = class_installation.export_rows("feedback")
        [impression] = class_installation.export_rows("recommendations", "--verbatim")
        return SimpleNamespace(click=click, event=event, impression=impression)

    def test_event_refers_to_its_impression(self, scenario):
        assert scenario.event["event_id"] == "e1"
        assert scenario.event["attributed_to"] == scenario.click["recommendation_id"]
        assert scenario.impression["recommendation_id"] == scenario.click["recommendation_id"]

    def test_impression_has_its_assignment_probability_and_hit(self, scenario):
        assert scenario.impression["probability"] == "0.5"
        assert scenario.impression["hit"] == "1"

    def test_spreadsheet_formula_is_escaped_unless_verbatim(self, scenario):
        assert scenario.event["user_id"] == f"'{self.FORMULA}"
        assert scenario.impression["user_id"] == self.FORMULA


@pytest.mark.parametrize(
    ("command", "settings", "expected_name"),
    [
        ("serve --arms svd", {}, "svd"),
        ("serve --traffic-fraction 1.5", {}, "traffic_fraction"),
        ("serve --config absent.toml", {}, "absent.toml"),
        ("serve", {"database_url": f"mysql://ada:{PASSWORD}@127.0.0.1"}, "database_url"),
        ("serve", {"redis_url": "127.0.0.1"}, "redis_url"),
        ("api", {}, "ARMLANE_REDIS_URL"),
        ("simulate absent.csv --click 0", {}, "--click"),
        ("import absent.csv", {}, "absent.csv"),
        ("export feedback --data-dir absent", {}, "absent"),
    ],
)
def test_error_names_the_invalid_setting_or_file(embedded, command, settings, expected_name):
    embedded.settings |= settings | {"port": reserve_port()}
    message = embedded.run(*command.split(), expected_status=USAGE_ERROR_STATUS).stderr
    assert expected_name in message
    assert PASSWORD not in message


class TestSecondServer:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_installation):
        return class_installation.serve("--arms", "popularity")

    def test_error_names_the_port_in_use(self, server, class_installation):
        result = class_installation.run(
            "serve", "--port", server.port, expected_status=USAGE_ERROR_STATUS
        )
        assert str(server.port) in result.stderr
        assert "already in use" in result.stderr

    def test_error_names_the_data_directory_in_use(self, server, class_installation):
        result = class_installation.run(
            "serve", "--port", reserve_port(), expected_status=USAGE_ERROR_STATUS
        )
        assert class_installation.data_directory.name in result.stderr


class TestReplay:
    HELD_OUT_RATING_COUNT = 1200

    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        path = class_installation.directory / "truth.tsv"
        path.write_text(
            "".join(f"{user}\t{item}\t1\n" for user, item, _ in make_clustered_ratings())
        )
        server = class_installation.serve("--arms", "popularity,user_knn")
        result = class_installation.run(
            "replay", path, "--url", server.url, "--start", "ratings:0.5", "--epochs", 3, "--json"
        )
        return SimpleNamespace(server=server, output=json.loads(result.stdout))

    def test_recall_is_the_cumulative_fraction_of_held_out_ratings(self, scenario):
        cumulative_hits = accumulate(scenario.output["hits"])
        expected = [hit_count / self.HELD_OUT_RATING_COUNT for hit_count in cumulative_hits]
        assert scenario.output["recall"] == pytest.approx(expected)

    def test_hits_match_the_counts_of_the_service(self, scenario):
        assert sum(scenario.output["hits"]) == scenario.server.get_total("hits") > 100

    def test_traffic_moves_away_from_popularity(self, scenario):
        shares = scenario.output["shares"]
        assert shares[-1]["popularity"] < 0.7 * shares[0]["popularity"]

    def test_no_user_gets_the_same_list_twice(self, scenario, class_installation):
        rows = class_installation.export_rows("recommendations")
        assert len({(row["user_id"], row["items"]) for row in rows}) == len(rows)


def test_replay_and_simulate_get_the_same_hits(embedded):
    # feedback_mf learns from every consequence of its lists, including the ignored items.
    # It draws nothing at serving time, so the two runs are equal and not only close.
    # Every list gets an event at once. Whether one with only a delayed event trains as a miss
    # depends on its age at the retraining, which differs between the runs.
    embedded.settings["arms"] = "feedback_mf"
    path = embedded.write_csv("ratings.csv", make_clustered_ratings())
    user_options = ["--n", 4, "--click", 0.5, "--attention", 0.6]
    options = [path, "--epochs", 6, "--start", "ratings:0.3", "--json", *user_options]

    simulated = json.loads(embedded.run("simulate", *options).stdout)
    replayed = json.loads(embedded.run("replay", "--url", embedded.serve().url, *options).stdout)
    assert sum(simulated["hits"]) > 100
    assert replayed["hits"] == simulated["hits"]


class TestDemo:
    @pytest.fixture(scope="class")
    @classmethod
    def output(cls, class_installation):
        database_path = class_installation.directory / "configured.db"
        class_installation.settings["database_url"] = f"sqlite:///{database_path}"
        return class_installation.run("demo", "--epochs", 3, "--exit").stdout

    def test_traffic_moves_to_the_arms_that_follow_trends(self, output):
        # An epoch's line ends with a bar and the share of each arm: blend, feedback_mf, trending.
        matches = re.findall(r"^ +\d+ .*?[█▒░▓▚] +(\d+)% +\d+% +(\d+)%", output, re.MULTILINE)
        percentages = [int(blend) + int(trending) for blend, trending in matches]
        assert len(percentages) == 3
        assert percentages[0] == 40 < percentages[-1]

    def test_dashboard_link_is_printed(self, output):
        assert "/dashboard/enter?ticket=" in output

    def test_configured_stores_are_not_touched(self, output, class_installation):
        assert list(class_installation.directory.iterdir()) == []


def test_demo_replays_a_file_without_redis_installed(embedded):
    embedded.environment["PATH"] = ""
    embedded.write_csv("mine.csv", make_clustered_ratings())
    output = embedded.run("demo", "--data", "mine.csv", "--epochs", 2, "--exit").stdout
    assert "Replaying 240 users and 160 items" in output
    assert "fakeredis" in output
    # As in the console: epoch 1 of the service ends when the history has been loaded.
    assert re.findall(r"^ +(\d+) +[\d,]+ +[\d.]+%", output, re.MULTILINE) == ["2", "3"]
