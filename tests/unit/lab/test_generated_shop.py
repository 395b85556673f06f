from collections import Counter
from itertools import batched, pairwise

import numpy as np
import pytest

from armlane.lab.generated_shop import CLICKS_PER_SESSION, DAY_SECONDS, GeneratedShop

NOW = 1_800_000_000


@pytest.fixture(scope="module")
def history():
    return GeneratedShop(np.random.default_rng(0)).generate_history(NOW)


def test_clicks_follow_publication_and_precede_now(history):
    items, events = history
    publication_times = {item["item_id"]: item["published_at"] for item in items}
    assert len(set(publication_times.values())) > 10
    assert all(publication_times[event["item_id"]] <= event["timestamp"] < NOW for event in events)


def test_sessions_mostly_stay_in_one_department(history):
    items, events = history
    departments = {item["item_id"]: item["categories"] for item in items}
    is_same_department = [
        departments[previous["item_id"]] == departments[following["item_id"]]
        for session in batched(events, CLICKS_PER_SESSION, strict=True)
        for previous, following in pairwise(session)
    ]
    assert np.mean(is_same_department) > 0.5


def test_most_clicked_product_changes_from_day_to_day(history):
    _, events = history
    counts_by_day = {}
    for event in events:
        day = (NOW - event["timestamp"]) // DAY_SECONDS
        counts_by_day.setdefault(day, Counter())[event["item_id"]] += 1
    leaders = {counts.most_common(1)[0][0] for counts in counts_by_day.values()}
    assert len(leaders) > len(counts_by_day) / 2
