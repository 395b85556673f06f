"""Filters, boosts, pins and caps through the serving state, against a brute-force oracle."""

import operator
import random
from collections import Counter
from functools import cache
from math import inf, prod

import numpy as np
import pytest

from armlane.arms.bought_together import BoughtTogether
from armlane.arms.popularity import StaticScoreModel
from armlane.arms.remote import RemoteModel
from armlane.data.catalogue import ItemDetails, ItemRecord
from armlane.data.events import ChangeBatch, Interaction
from armlane.data.merchandising import ListRules, RuleChange
from armlane.data.snapshot import Snapshot
from armlane.lifecycle.placement_config import Experiment
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.ranking import arrangement
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.requests import RecommendationRequest, RemoteReply, RequestFilters
from armlane.serving.serving_state import ServingState
from tests.harness.arms import fit_algorithm, make_spec
from tests.harness.plans import make_epoch

ITEM_IDS = [f"i{index}" for index in range(45)]
USER_IDS = [f"u{index}" for index in range(30)]
HIDDEN_IDS = ITEM_IDS[:3]
VALUES = {
    "price": [1, 2.5, 5, 9, 20],
    "in_stock": [True, False],
    "brand": ["acme", "Acme", "zenith", "007"],
    "released": ["2024-01-01", "2024-06-01T12:00:00", "2025-01-01"],
    "tags": ["red", "blue", "sale"],
    "categories": ["home", "garden"],
}
COMPARISONS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
ELIGIBILITY_OPTIONS = {"filter", "exclude_event_types"}
SCENARIOS_PER_ARM = 30


def make_record(item_id, expires_at=inf, categories=(), **properties):
    details = ItemDetails(title=None, categories=list(categories), properties=properties)
    return ItemRecord(item_id, expires_at, details)


def draw_record(rng, item_id):
    properties = {name: rng.choice(values) for name, values in VALUES.items()}
    for name in ("tags", "categories"):
        properties[name] = rng.sample(VALUES[name], rng.randint(0, 2))
    properties = {name: value for name, value in properties.items() if rng.random() < 0.9}
    return make_record(item_id, 0 if item_id in HIDDEN_IDS else inf, **properties)


def draw_filter(rng, depth=0):
    if depth < 2 and rng.random() < 0.4:
        operands = [draw_filter(rng, depth + 1), draw_filter(rng, depth + 1)]
        return rng.choice([{"or": operands}, {"and": operands}, {"not": operands[0]}])
    name = rng.choice(list(VALUES))
    value = rng.choice(VALUES[name])
    values = rng.sample(VALUES[name], 2)
    conditions = [value, {"eq": value}, {"ne": value}, {"in": values}, {"not_in": values}]
    conditions += [{"contains_all": values}, {"exists": rng.random() < 0.5}]
    if name in ("price", "released"):
        conditions += [{comparison: value} for comparison in COMPARISONS]
    return {name: rng.choice(conditions)}


def draw_options(rng):
    options = {
        "filter": draw_filter(rng),
        "boosts": [
            {"filter": draw_filter(rng), "multiplier": rng.choice([0.01, 0.5, 3, 100])}
            for _ in range(rng.randint(1, 2))
        ],
        "pins": [
            {"item_id": rng.choice([*ITEM_IDS, "unknown"]), "position": rng.randint(1, 5)}
            for _ in range(3)
        ],
        "max_per_property": {name: rng.randint(1, 3) for name in rng.sample(list(VALUES), 2)},
        "exclude_event_types": rng.sample(["click", "purchase", "view"], rng.randint(0, 2)),
    }
    return {name: value for name, value in options.items() if rng.random() < 0.6}


def get_values(record, name):
    details = record.details
    value = details["categories"] if name == "categories" else details["properties"].get(name, [])
    return value if isinstance(value, list) else [value]


def satisfies_filter(record, document):
    match document:
        case {"or": operands}:
            return any(satisfies_filter(record, operand) for operand in operands)
        case {"and": operands}:
            return all(satisfies_filter(record, operand) for operand in operands)
        case {"not": operand}:
            return not satisfies_filter(record, operand)
    return all(satisfies_condition(get_values(record, name), document[name]) for name in document)


def satisfies_condition(values, condition):
    [(name, operand)] = condition.items() if isinstance(condition, dict) else [("eq", condition)]
    match name:
        case "eq" | "ne":
            return (operand in values) == (name == "eq")
        case "in" | "not_in":
            return set(operand).isdisjoint(values) == (name == "not_in")
        case "contains_all":
            return set(operand) <= set(values)
        case "exists":
            return bool(values) == operand
    return any(COMPARISONS[name](value, operand) for value in values)


def find_eligible_ids(records, user_id, options, excluded_ids):
    excluding_types = {"dismiss", *options.get("exclude_event_types", ["click", "purchase"])}
    events = [event for event in generate_events() if event.user_id == user_id]
    consumed_ids = [event.item_id for event in events if event.type in excluding_types]
    document = options.get("filter", {})
    matching_ids = {key for key, record in records.items() if satisfies_filter(record, document)}
    return matching_ids - {*consumed_ids, *excluded_ids, *HIDDEN_IDS}


def arrange_by_brute_force(records, ranking, options, list_length):
    """`ranking` has all eligible items, in the arm's order."""
    pins = {}
    for pin in options.get("pins", []):
        is_free = pin["position"] not in pins and pin["item_id"] not in pins.values()
        if is_free and pin["item_id"] in ranking and pin["position"] <= list_length:
            pins[pin["position"]] = pin["item_id"]

    def get_priority(item_id):
        boosts = options.get("boosts", [])
        matches = [boost for boost in boosts if satisfies_filter(records[item_id], boost["filter"])]
        return prod(boost["multiplier"] for boost in matches) / (ranking.index(item_id) + 1)

    def has_room(item_id):
        for name, limit in options.get("max_per_property", {}).items():
            others = [*selected, *pins.values()]
            counts = Counter(value for key in others for value in get_values(records[key], name))
            if any(counts[value] >= limit for value in get_values(records[item_id], name)):
                return False
        return len(selected) + len(pins) < list_length

    selected = []
    for item_id in sorted(ranking, key=get_priority, reverse=True):
        if item_id in pins.values() or not has_room(item_id):
            continue
        selected.append(item_id)
    for position, item_id in sorted(pins.items()):
        selected.insert(position - 1, item_id)
    return selected


@cache
def generate_events():
    rng = random.Random(0)
    types = ["click", "click", "purchase", "view", "dismiss"]
    events = []
    for user_id in USER_IDS:
        for item_id in rng.sample(ITEM_IDS, 12):
            kind = rng.choice(types)
            grade = float(kind in ("click", "purchase"))
            events.append(Interaction(user_id, item_id, kind, grade, occurred_at=1 + len(events)))
    return events


def make_state(snapshot, model, arm="mf", **config_fields):
    epoch = make_epoch(shares={arm: 1.0}, **({"new_item_share": 0} | config_fields))
    return ServingState(epoch, snapshot, ItemBandit.empty(), {"v": model}, np.random.default_rng(0))


def get_result(state, list_length=10, user_id="eve", now=1, request_fields=None, **options):
    rules = ListRules.from_document(options)
    request = RecommendationRequest(user_id, list_length, rules=rules, **request_fields or {})
    [result] = state.recommend([request], now)
    return result


def get_item_ids(*arguments, **options):
    return get_result(*arguments, **options).impression.item_ids


class ConstantRandomGenerator:
    """Breaks every tie in the same way, so that two rankings can be compared."""

    def random(self, size, dtype=float):
        return np.zeros(size, dtype)


@pytest.mark.parametrize("algorithm", RoutingConfig().arms)
def test_any_mix_of_rules_gives_the_list_of_the_oracle(algorithm):
    rng = random.Random(algorithm)
    records = {item_id: draw_record(rng, item_id) for item_id in ITEM_IDS}
    snapshot = Snapshot.empty().extend([generate_events()], list(records.values()))
    model = fit_algorithm(algorithm, snapshot.to_training_data(now=1))
    epoch = make_epoch(shares={algorithm: 1.0}, new_item_share=0)
    state = ServingState(
        epoch, snapshot, ItemBandit.empty(), {"v": model}, ConstantRandomGenerator()
    )

    for sequence in range(SCENARIOS_PER_ARM):
        edit = draw_record(rng, rng.choice(ITEM_IDS))
        records[edit.item_id] = edit
        state.apply_changes(ChangeBatch(sequence, sequence + 1, items=[edit]))
        user_id = rng.choice([*USER_IDS, "unknown"])
        options = draw_options(rng)
        list_length = rng.randint(1, 8)
        excluded_ids = rng.sample(ITEM_IDS, rng.choice([0, 5]))

        for _page in range(2):
            fields = {"filters": RequestFilters(exclude=excluded_ids)}
            eligibility = {key: options[key] for key in options.keys() & ELIGIBILITY_OPTIONS}
            ranking = get_item_ids(state, 1000, user_id, request_fields=fields, **eligibility)
            item_ids = get_item_ids(state, list_length, user_id, request_fields=fields, **options)

            assert set(ranking) == find_eligible_ids(records, user_id, options, excluded_ids)
            assert item_ids == arrange_by_brute_force(records, ranking, options, list_length)
            excluded_ids = [*excluded_ids, *item_ids]


def make_shop(brands="aaaaaaaabb", **config_fields):
    """Item k has the price k and the k-th of `brands`. The arm ranks the items in that order."""
    records = [make_record(str(k), price=k, brand=brand) for k, brand in enumerate(brands)]
    model = StaticScoreModel(-np.arange(len(brands), dtype=np.float32))
    return make_state(Snapshot.empty().extend(item_records=records), model, **config_fields)


def test_cap_is_filled_from_beyond_the_maximum_depth(monkeypatch):
    monkeypatch.setattr(arrangement, "MAX_RANKING_DEPTH", 20)
    boosts = [{"filter": {"price": 1}, "multiplier": 3}]
    item_ids = get_item_ids(
        make_shop("a" * 99 + "b"), 2, boosts=boosts, max_per_property={"brand": 1}
    )
    assert item_ids == ["1", "99"]


def test_pinned_position_has_its_own_source():
    impression = get_result(make_shop(), 3, pins=[{"item_id": "9", "position": 2}]).impression
    assert impression.item_ids == ["0", "9", "1"]
    assert impression.get_sources() == ["mf", "pinned", "mf"]
    assert not impression.is_fallback


def test_new_item_keeps_the_last_position_under_rules():
    state = make_shop("a" * 50, new_item_share=1)
    state.apply_changes(ChangeBatch(0, 1, items=[make_record("new", brand="b")]))
    impression = get_result(state, 5, boosts=[{"filter": {"price": 7}, "multiplier": 9}]).impression
    assert impression.item_ids[:4] == ["7", "0", "1", "2"]
    assert impression.get_sources()[-1] == "new_item"


def test_filter_can_refer_to_the_anchor_item():
    document = {"brand": {"anchor": "brand"}, "price": {"gt": {"anchor": "price"}}}
    fields = {"anchor_item_id": "5"}
    item_ids = get_item_ids(make_shop(is_similar=True), filter=document, request_fields=fields)
    assert set(item_ids) == {"6", "7"}


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"filter": {"colour": "red"}}, "filter.colour"),
        ({"filter": {"not": {"price": "9"}}}, "filter.not.price"),
        ({"filter": {"price": True}}, "filter.price"),
        ({"filter": {"brand": {"anchor": "brand"}}}, "filter.brand"),
        ({"boosts": [{"filter": {"brand": 1}, "multiplier": 2}]}, "boosts.0.filter.brand"),
        ({"max_per_property": {"colour": 1}}, "max_per_property.colour"),
    ],
)
def test_unknown_property_or_wrong_type_is_named(options, field):
    assert get_result(make_shop(), **options).field == field


def test_stored_rule_applies_between_its_times_and_combines_with_the_request():
    state = make_shop()
    rules = [{"filter": {"price": {"gte": 5}}, "starts_at": 10, "ends_at": 20}]
    change = RuleChange("default", rules, reason=None, changed_at=0, log_sequence=1)
    state.apply_changes(ChangeBatch(0, 1, rule_changes=[change]))

    lists = [get_item_ids(state, 1, now=now, filter={"price": {"ne": 5}}) for now in (9, 10, 20)]

    assert lists == [["0"], ["6"], ["0"]]


def test_item_that_only_events_name_is_hidden_after_a_whole_catalogue():
    state = make_shop("a")
    whole_catalogue = [make_record("0")._replace(is_from_whole_catalogue=True)]
    state.apply_changes(ChangeBatch(0, 1, items=whole_catalogue))
    state.apply_changes(ChangeBatch(1, 2, [Interaction("ada", "discontinued", "click", 1)]))
    assert get_item_ids(state) == ["0"]


def make_order_snapshot():
    """Tents are bought with pegs, and mugs with tea. Tents are only viewed with stoves."""
    orders = [("purchase", "tent", "pegs"), ("purchase", "mug", "tea"), ("view", "tent", "stove")]
    events = [
        Interaction(f"u{user}", item_id, kind, float(kind == "purchase"), occurred_at=time)
        for user in range(3)
        for time, (kind, *item_ids) in enumerate(orders, 1)
        for item_id in item_ids
    ]
    return Snapshot.empty().extend([[*events, Interaction("eve", "mug", "click", 1)]])


def make_order_state(**config_fields):
    snapshot = make_order_snapshot()
    model = BoughtTogether().fit(snapshot.to_training_data(now=1), None, np.random.default_rng(0))
    return make_state(snapshot, model, **config_fields)


def get_reasons(result):
    return dict(zip(result.impression.item_ids, result.reasons, strict=True))


def test_basket_gets_what_was_bought_with_each_of_its_items():
    fields = {"anchor_item_id": "mug", "basket_item_ids": ["tent", "mug"], "is_explained": True}
    result = get_result(make_order_state(is_similar=True), request_fields=fields)
    assert get_reasons(result) == {
        "pegs": {"type": "similar", "item_id": "tent"},
        "tea": {"type": "similar", "item_id": "mug"},
        "stove": {"type": "fallback"},
    }


def test_reasons_name_the_history_item_the_pin_and_the_fallback():
    pins = [{"item_id": "stove", "position": 1}]
    result = get_result(make_order_state(), request_fields={"is_explained": True}, pins=pins)
    assert get_reasons(result) == {
        "stove": {"type": "pinned"},
        "tea": {"type": "history", "item_id": "mug"},
        "tent": {"type": "fallback"},
        "pegs": {"type": "fallback"},
    }


@pytest.mark.parametrize(
    ("algorithm", "reason_type"), [("trending", "trending"), ("random", "arm")]
)
def test_arm_that_ignores_the_history_does_not_cite_it(algorithm, reason_type):
    snapshot = make_order_snapshot()
    state = make_state(snapshot, fit_algorithm(algorithm, snapshot.to_training_data(1)), algorithm)
    result = get_result(state, request_fields={"is_explained": True})
    assert result.reasons == [{"type": reason_type}] * 4


def get_remote_list(**settings):
    specs = {"mf": make_spec("remote", url="http://localhost", **settings)}
    state = make_state(make_order_snapshot(), RemoteModel(), arm_specs=specs)
    reply = RemoteReply("mf", ["mug", "stove", "tea"])
    return get_item_ids(state, 2, request_fields={"remote_reply": reply})


def test_remote_list_passes_through_with_its_repeats():
    assert get_remote_list(pass_through=True) == ["mug", "stove"]
    assert get_remote_list() == ["stove", "tea"]


def test_interleaved_list_obeys_the_caps_and_pins():
    experiment = Experiment(design="interleaved", arms=["mf", "ease"])
    state = make_shop("aaaabbbbcc")
    plan_fields = {"shares": {"mf": 0.5, "ease": 0.5}, "models": {"mf": "v", "ease": "w"}}
    models = state.models | {"w": StaticScoreModel(np.float32([5, 6, 7, 8, 1, 2, 3, 4, 0, 0]))}
    state.switch_epoch(make_epoch(experiment=experiment, **plan_fields), models)

    pins = [{"item_id": "9", "position": 1}]
    impression = get_result(state, 5, pins=pins, max_per_property={"brand": 2}).impression

    sources = dict(zip(impression.item_ids, impression.get_sources(), strict=True))
    assert sources == {"9": "pinned", "0": "mf", "3": "ease", "4": "mf", "7": "ease"}
