"""Factories for stored events and impressions."""

from armlane.data.events import Event
from armlane.data.impressions import Impression


def make_event(event_id, impression_id=None, **fields):
    """Return a click by ada, attributed to `impression_id`, with `fields` replaced."""
    event = Event(
        event_id=event_id,
        user_id="ada",
        item_id="it's 100%",
        type="click",
        value=None,
        grade=1.0,
        occurred_at=1.5,
        recommendation_id=impression_id,
        impression_id=impression_id,
    )
    return event._replace(**fields)


def make_impression(impression_id, **fields):
    """Return a list that mf served to ada in epoch 1, with `fields` replaced."""
    impression = Impression(
        id=impression_id,
        user_id="ada",
        epoch=1,
        arm="mf",
        is_fallback=False,
        served_at=10.0,
        item_ids=["x", 'y"é'],
        source_runs=[("mf", 1), ("fallback", 1)],
    )
    return impression._replace(**fields)
