import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlane.data.event_batch import EventBatch
from armlane.errors import InputError
from armlane.lab.backtest import BacktestLog, QueryResult, run_backtest
from armlane.lab.backtest_backends import InProcessBackend
from armlane.lab.backtest_report import render_report, summarise_results
from armlane.lifecycle.routing_config import RoutingConfig
from tests.harness.data import EventRow, make_event_columns


def make_log(rows):
    """`rows` are (user, item, timestamp)."""
    events = make_event_columns([EventRow(user, item, timestamp=time) for user, item, time in rows])
    ids = [str(index) for index in range(1000)]
    return BacktestLog.from_batch(EventBatch(ids, ids, events))


def run(log, backend):
    return list(run_backtest(log, backend, 1000, np.random.default_rng(0), lambda fraction: None))


class RecordingBackend:
    """Notes, for each query, the user and the events that it had been sent."""

    def __init__(self):
        self.events = []
        self.queries = []

    def send_events(self, clicks):
        self.events += [(int(c.user_id), int(c.item_id), c.occurred_at) for c in clicks]

    load_history = send_events

    def retrain(self):
        pass

    def recommend(self, user_id, list_length):
        self.queries.append((int(user_id), sorted(self.events)))
        return {}


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 20), st.integers(2, 12)), min_size=9))
def test_each_query_follows_exactly_the_strictly_earlier_first_events(rows):
    rows = [*rows, (9, 0, 1)]
    first_times = {}
    for user, item, time in sorted(rows, key=lambda row: row[2]):
        first_times.setdefault((user, item), time)
    events = sorted((*pair, time) for pair, time in first_times.items())
    start_time = sorted(first_times.values())[int(0.8 * len(events))]
    moments = sorted({(time, user) for user, _, time in events if time >= start_time})
    backend = RecordingBackend()

    run(make_log(rows), backend)

    assert backend.queries == [
        (user, [event for event in events if event[2] < time]) for time, user in moments
    ]


def test_log_without_times_is_refused():
    with pytest.raises(InputError, match="1 of 2 events have no time"):
        make_log([(0, 0, 0), (0, 1, 5)])


def test_trending_beats_popularity_on_a_news_feed():
    """A new story appears every 50 readers."""
    log = make_log([(reader, reader // 50, 1 + reader) for reader in range(1000)])

    results = run(log, InProcessBackend(RoutingConfig(arms=["popularity", "trending"])))

    summaries = summarise_results(results)
    assert summaries["trending"].hit_rate > 0.7
    assert summaries["popularity"].hit_rate < 0.1


def test_summary_matches_figures_computed_by_hand():
    results = [
        QueryResult("mf", epoch=1, user_id="ada", target_count=1, hit_positions=[2]),
        QueryResult("mf", epoch=2, user_id="bob", target_count=2, hit_positions=[]),
    ]

    summary = summarise_results(results)["mf"]

    assert (summary.hit_rate, summary.ndcg) == (0.5, 0.25)
    assert summary.hit_rate_by_epoch == {1: 1, 2: 0}
    assert summary.hit_rate_by_length == [0, 0] + [0.5] * 8


def test_repeated_queries_of_the_same_users_do_not_narrow_the_interval():
    results = [QueryResult("mf", 1, f"u{user}", 1, [0] * (user % 2)) for user in range(100)]

    once = summarise_results(results)["mf"]
    repeated = summarise_results(results * 10)["mf"]

    assert once.hit_rate_high == pytest.approx(0.5 + 1.96 * 0.05)
    assert repeated.hit_rate_high == pytest.approx(once.hit_rate_high)


def test_report_shows_the_file_name_as_text():
    summaries = summarise_results([QueryResult("mf", 1, "ada", 1, [0])])

    html = render_report(summaries, "<b>log</b>.csv")

    assert "&lt;b&gt;log" in html
    assert html.count("<polyline") >= 2
