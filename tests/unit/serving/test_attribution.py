import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlane.data.attribution_windows import AttributionWindows
from armlane.serving.attribution import Attributor
from tests.harness.records import make_event, make_impression

WINDOWS = AttributionWindows(
    default_seconds=600,
    seconds_by_placement={"email": 3000, "banner": 50},
    purchase_seconds=2000,
    grace_seconds=100,
)
OLDER = make_impression("older", served_at=1000, item_ids=["lamp", "stove"], source_runs=())
NEWER = OLDER._replace(id="newer", served_at=1100, item_ids=["lamp"])
CLICK = make_event("event", item_id="lamp", occurred_at=1200)
OLDER_CLICK = CLICK._replace(recommendation_id="older", occurred_at=1010)
PURCHASE = CLICK._replace(type="purchase", occurred_at=1300)


def attribute_events(events, impressions=(OLDER, NEWER), now=None):
    attributor = Attributor(WINDOWS)
    attributor.add_impressions(impressions)
    return attributor.attribute_events(events, now or max(each.occurred_at for each in events))


def find_impression(impressions=(OLDER, NEWER), now=None, **event_fields):
    [impression] = attribute_events([CLICK._replace(**event_fields)], impressions, now)
    return impression


@pytest.mark.parametrize(("item_id", "expected"), [("lamp", NEWER), ("stove", OLDER)])
def test_event_matches_newest_impression_with_its_item(item_id, expected):
    assert find_impression(item_id=item_id) == expected


def test_recommendation_id_selects_older_impression():
    assert find_impression(recommendation_id="older") == OLDER


def test_unknown_recommendation_id_matches_nothing():
    assert find_impression(recommendation_id="invented") is None


def test_impression_of_another_user_does_not_match():
    assert find_impression(recommendation_id="newer", user_id="bob") is None


def test_anonymous_impression_matches_any_user():
    anonymous = NEWER._replace(user_id="anonymous-newer")
    assert find_impression(recommendation_id="newer", impressions=[anonymous]) == anonymous


def test_impression_copied_by_merge_matches_both_ids():
    impressions = [OLDER._replace(user_id="visitor"), OLDER]
    events = [OLDER_CLICK._replace(user_id="visitor"), OLDER_CLICK]
    assert attribute_events(events, impressions) == impressions


@pytest.mark.parametrize("recommendation_id", [None, "older"])
def test_pinned_item_credits_no_impression(recommendation_id):
    impression = OLDER._replace(source_runs=[("pinned", 1), ("mf", 1)])
    fields = {"impressions": [impression], "recommendation_id": recommendation_id}
    assert find_impression(item_id="lamp", **fields) is None
    assert find_impression(item_id="stove", **fields) == impression


def test_named_impression_without_item_does_not_match():
    assert find_impression(recommendation_id="newer", item_id="stove") is None


@pytest.mark.parametrize(("occurred_at", "expected"), [(1040, NEWER), (1039, OLDER), (100, None)])
def test_event_can_precede_impression_by_one_minute(occurred_at, expected):
    assert find_impression(occurred_at=occurred_at) == expected


@pytest.mark.parametrize(
    ("placement", "event_type", "window_seconds"),
    [
        ("default", "click", 600),
        ("banner", "click", 50),
        ("email", "click", 3000),
        ("default", "purchase", 2000),
        ("banner", "purchase", 2000),
        ("email", "purchase", 3000),
    ],
)
def test_window_depends_on_placement_and_event_type(placement, event_type, window_seconds):
    impression = OLDER._replace(placement=placement)
    closes_at = impression.served_at + window_seconds
    assert find_impression([impression], type=event_type, occurred_at=closes_at) == impression
    assert find_impression([impression], type=event_type, occurred_at=closes_at + 1) is None


@pytest.mark.parametrize(("now", "expected"), [(1800, NEWER), (1801, None)])
def test_late_event_matches_until_grace_period_ends(now, expected):
    assert find_impression(now=now) == expected


@pytest.mark.parametrize("event_type", ["purchase", "add_to_cart"])
def test_clicked_impression_is_preferred_to_newer_one(event_type):
    events = [PURCHASE._replace(type=event_type), OLDER_CLICK]
    assert attribute_events(events) == [OLDER, OLDER]


def test_click_on_another_item_does_not_attract_purchase():
    assert attribute_events([OLDER_CLICK._replace(item_id="stove"), PURCHASE]) == [OLDER, NEWER]


def test_view_of_newer_impression_does_not_displace_click():
    events = [OLDER_CLICK, CLICK._replace(type="view"), PURCHASE]
    assert attribute_events(events) == [OLDER, NEWER, OLDER]


def test_latest_click_decides_between_impressions():
    events = [OLDER_CLICK, CLICK, OLDER_CLICK._replace(occurred_at=1250), PURCHASE]
    assert attribute_events(events)[-1] == OLDER


def test_refund_follows_its_purchase():
    purchase = PURCHASE._replace(recommendation_id="older")
    refund = CLICK._replace(type="refund", occurred_at=1400)
    assert attribute_events([purchase, refund]) == [OLDER, OLDER]


def test_refund_without_purchase_matches_nothing():
    assert find_impression(type="refund") is None


EVENT_FIELDS = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["click", "add_to_cart", "purchase", "refund"]),
        "item_id": st.sampled_from(["lamp", "stove"]),
        "recommendation_id": st.sampled_from([None, None, "older", "newer"]),
    }
)


@given(st.lists(EVENT_FIELDS, min_size=1, max_size=8))
def test_one_batch_equals_separate_batches_with_stored_events(event_fields):
    events = [
        CLICK._replace(occurred_at=1000 + 150 * index, **fields)
        for index, fields in enumerate(event_fields)
    ]
    now = events[-1].occurred_at
    stored_events = []
    impressions = []
    for event in events:
        attributor = Attributor(WINDOWS)
        attributor.add_impressions([NEWER, OLDER])
        attributor.add_attributed_events(stored_events)
        [impression] = attributor.attribute_events([event], now)
        stored_events.append(event._replace(impression_id=impression and impression.id))
        impressions.append(impression)
    assert attribute_events(events[::-1], now=now) == impressions[::-1]
