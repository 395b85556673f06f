import csv
import io
from contextlib import closing
from pathlib import Path

import pytest

from armlane.cli.exporting import FEEDBACK_COLUMNS, RECOMMENDATION_COLUMNS, generate_frames
from armlane.data.events import Event
from armlane.data.impressions import Impression
from armlane.settings import Settings
from armlane.storage.sql.database import Database
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.impression_repository import ImpressionOutcome

IMPRESSION = Impression(
    id="r1",
    user_id="ada",
    epoch=3,
    arm="mf",
    is_fallback=True,
    served_at=1601856000,
    item_ids=["a", "é", "c"],
    placement="similar",
    context="device=mobile",
    anchor_item_id="lamp",
    source_runs=[("mf", 2), ("fallback", 1)],
)


def format_record(columns, record):
    """Return the (heading, cell) pairs of `record`, in column order."""
    [frame] = generate_frames(columns, [record])
    return list(frame.row(0, named=True).items())


def export_feedback(run_command, *options):
    return list(csv.DictReader(io.StringIO(run_command("export", "feedback", *options).out)))


def test_feedback_columns_have_their_published_names_and_order():
    event = Event(
        event_id="e1",
        user_id="ada",
        item_id="lamp",
        type="rating",
        value=2.0,
        grade=-1.0,
        occurred_at=1601856000,
        recommendation_id="sent",
        impression_id="attributed",
    )

    assert format_record(FEEDBACK_COLUMNS, event) == [
        ("event_id", "e1"),
        ("user_id", "ada"),
        ("item_id", "lamp"),
        ("type", "rating"),
        ("value", 2.0),
        ("timestamp", 1601856000),
        ("positive", 0),
        ("recommendation_id", "sent"),
        ("attributed_to", "attributed"),
        ("quantity", None),
        ("order_id", None),
    ]


def test_recommendation_columns_have_their_published_names_and_order():
    outcome = ImpressionOutcome(impression=IMPRESSION, probability=0.25, is_hit=False)

    assert format_record(RECOMMENDATION_COLUMNS, outcome) == [
        ("recommendation_id", "r1"),
        ("user_id", "ada"),
        ("epoch", 3),
        ("arm", "mf"),
        ("probability", 0.25),
        ("fallback", 1),
        ("hit", 0),
        ("timestamp", 1601856000),
        ("items", '["a", "é", "c"]'),
        ("placement", "similar"),
        ("context", "device=mobile"),
        ("similar_to", "lamp"),
        ("sources", '["mf", "mf", "fallback"]'),
    ]


def test_unrecorded_sources_are_an_empty_array():
    impression = IMPRESSION._replace(source_runs=())
    outcome = ImpressionOutcome(impression=impression, probability=1, is_hit=True)

    assert dict(format_record(RECOMMENDATION_COLUMNS, outcome))["sources"] == "[]"


def test_feedback_includes_each_imported_row_once(run_command, write_table):
    path = write_table([("007", "a", 5), ("7", "a", 3)])
    run_command("import", path)
    run_command("import", path)

    rows = export_feedback(run_command)

    assert [(row["user_id"], row["positive"]) for row in rows] == [("007", "1"), ("7", "0")]


@pytest.mark.parametrize(("options", "expected"), [([], "'=1+1"), (["--verbatim"], "=1+1")])
def test_formulas_are_escaped_unless_verbatim(run_command, write_table, options, expected):
    run_command("import", write_table([("=1+1", "a")]))

    [row] = export_feedback(run_command, *options)

    assert row["user_id"] == expected


def test_feedback_imports_into_a_new_installation_without_loss(run_command):
    events = [
        Event("e1", "+4917", "'=a", "purchase", 25.5, 1, 1601856000.25, None, None, 2, "=o1"),
        Event("e2", "+4917", "'=a", "refund", 25.5, 0, 1601856001, None),
        Event("e3", "7", "1.0", "rating", 8, -1, 1601856002, None),
        Event("e4", "7", "2.0", "rating", 2, 1, 1601856002, None),
        Event("e5", "NA", 'a,"b"\n', "dismiss", None, 0, 1601856003, None),
        Event("e6", "pad ", " b", "view", None, 0, 1601856004, None),
        Event("e7", "pad ", " b", "view", None, 0, 1601856004, None),
    ]
    with closing(Database.open(Settings())) as database:
        EventRepository(database).append_events(events)
    exported_text = run_command("export", "feedback").out
    Path("feedback.csv").write_text(exported_text, newline="")

    run_command("import", "feedback.csv", "--data-dir", "new")

    assert run_command("export", "feedback", "--data-dir", "new").out == exported_text


def test_imported_events_have_distinct_ids_that_the_repository_also_gives(run_command, write_table):
    run_command(
        "import", write_table([("user", "sku", "qty"), *[("ada", "a", 1)] * 2, ("b", "a", 1)])
    )

    event_ids = [row["event_id"] for row in export_feedback(run_command)]

    with closing(Database.open(Settings())) as database:
        assert event_ids == [event.event_id for event in ImportRepository(database).stream_events()]
    assert len(set(event_ids)) == 3
