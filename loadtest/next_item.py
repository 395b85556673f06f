"""Two published protocols for next-item quality, through the serving pipeline.

    python -m loadtest.next_item leave-one-out FILE    nDCG@10 on each user's last row
    python -m loadtest.next_item next-order FILE       precision@10 on each customer's next order

FILE is gzipped text with a header, and rows of user, item and Unix time.
"""

import argparse
import gzip
from collections import Counter, defaultdict
from datetime import UTC, datetime
from math import log2

import numpy as np

from armlane.data.events import HIT_GRADE, Interaction
from armlane.lab.in_process_service import InProcessService
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.serving.requests import RecommendationRequest, RequestFilters

LIST_LENGTH = 10
NEXT_ORDER_CUTOFF = datetime(2011, 11, 10, tzinfo=UTC).timestamp()


def read_events_by_user(path):
    events_by_user = defaultdict(list)
    with gzip.open(path, "rt") as file:
        next(file)
        for line in file:
            user_id, item_id, timestamp = line.split("\t")
            event = Interaction(user_id, item_id, "purchase", HIT_GRADE, False, float(timestamp))
            events_by_user[user_id].append(event)
    return events_by_user


def recommend(arm, history, user_ids, filters=None):
    service = InProcessService(RoutingConfig(arms=[arm]), np.random.default_rng(0))
    service.import_interactions([history])
    service.end_epoch(now=0)
    requests = [RecommendationRequest(user_id, LIST_LENGTH, filters) for user_id in user_ids]
    return [result.impression.item_ids for result in service.recommend(requests, now=0)]


def measure_leave_one_out(events_by_user, arms):
    """The protocol has an order for each user but no common clock, so the file's times are unused.

    The rows get times a minute apart, and all users' sequences end together. Targets that are
    unseen in training are left out.
    """
    offsets = np.random.default_rng(0).uniform(0, 60, len(events_by_user))
    history = [
        event._replace(occurred_at=1e9 + offset - 60 * (len(events) - index))
        for offset, events in zip(offsets.tolist(), events_by_user.values(), strict=True)
        for index, event in enumerate(events[:-1])
    ]
    known_items = {event.item_id for event in history}
    last_events = [events[-1] for events in events_by_user.values()]
    targets = {
        event.user_id: event.item_id for event in last_events if event.item_id in known_items
    }
    for arm in arms:
        lists = zip(recommend(arm, history, targets), targets.values(), strict=True)
        gains = [1 / log2(2 + ids.index(target)) if target in ids else 0 for ids, target in lists]
        print(f"{arm}: nDCG@10 {np.mean(gains):.4f} over {len(gains):,} users")


def measure_next_order(events_by_user, arms):
    """Trains before the cutoff, and predicts the first later order of each earlier customer."""
    history = []
    targets = {}
    most_ordered = []
    for user_id, events in events_by_user.items():
        earlier = [event for event in events if event.occurred_at < NEXT_ORDER_CUTOFF]
        later = [event for event in events if event.occurred_at >= NEXT_ORDER_CUTOFF]
        history += earlier
        if earlier and later:
            order_time = min(event.occurred_at for event in later)
            targets[user_id] = {event.item_id for event in later if event.occurred_at == order_time}
            lines = sorted({(event.occurred_at, event.item_id) for event in earlier}, reverse=True)
            counts = Counter(item_id for _, item_id in lines)  # Ties go to the latest.
            most_ordered.append([item_id for item_id, _ in counts.most_common(LIST_LENGTH)])

    def print_precision(name, lists):
        pairs = zip(lists, targets.values(), strict=True)
        precision = np.mean([len(order.intersection(ids)) for ids, order in pairs]) / LIST_LENGTH
        print(f"{name}: precision@10 {precision:.4f} over {len(targets):,} customers")

    print_precision("own most ordered items", most_ordered)
    for arm in arms:
        print_precision(arm, recommend(arm, history, targets, RequestFilters(repeats=True)))


def main():
    protocols = {"leave-one-out": measure_leave_one_out, "next-order": measure_next_order}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=protocols)
    parser.add_argument("file")
    parser.add_argument("--arms", default="blend")
    arguments = parser.parse_args()
    protocols[arguments.protocol](read_events_by_user(arguments.file), arguments.arms.split(","))


if __name__ == "__main__":
    main()
