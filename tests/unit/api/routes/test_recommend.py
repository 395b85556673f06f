from dataclasses import asdict

import pytest

from armlane.api.list_bodies import FilterOptions, RecommendBody
from armlane.schemas import RequestOptions

pytestmark = pytest.mark.anyio


@pytest.fixture
def send_request(http, services):
    """Return the RecommendationRequest that a body is converted to."""

    async def send(path, **body):
        response = await http.post(path, json=body)
        assert response.status_code == 200, response.text
        return services.recommendations.recommend.call_args.args[0]

    return send


def test_python_client_declares_every_option():
    assert RequestOptions.__optional_keys__ == RecommendBody.model_fields.keys() - {"user_id", "n"}


async def test_every_filter_option_reaches_service(send_request):
    options = {
        "categories": ["a"],
        "exclude_categories": ["b"],
        "candidates": ["c"],
        "exclude": ["d"],
        "repeats": True,
        "after": "page-1",
        "max_impressions": 2,
    }
    assert options.keys() == FilterOptions.model_fields.keys()
    request = await send_request("/recommend", user_id="ada", **options)
    assert asdict(request.filters) == options


@pytest.mark.parametrize("options", [{}, {"categories": None, "exclude": [], "repeats": False}])
async def test_request_without_restrictions_has_no_filters(send_request, options):
    request = await send_request("/recommend", user_id="ada", **options)
    assert request.filters is None


async def test_empty_candidate_list_is_a_restriction(send_request):
    request = await send_request("/recommend", user_id="ada", candidates=[])
    assert request.filters.candidates == []


async def test_context_is_encoded_canonically(send_request):
    context = {"member": True, "device": "Mobile", "tier": 2, "country": None}
    request = await send_request("/recommend", user_id="ada", context=context)
    assert request.context == "device=mobile&member=true&tier=2"


async def test_history_context_key_is_refused(http):
    response = await http.post("/recommend", json={"user_id": "ada", "context": {"history": "0"}})
    assert response.json()["error"]["field"] == "context"


async def test_anonymous_user_is_named_after_impression(send_request):
    request = await send_request("/similar", item_id="stove")
    assert request.user_id == f"anonymous-{request.impression_id}"


async def test_later_page_keeps_anonymous_user_of_first_page(send_request):
    request = await send_request("/similar", item_id="stove", after="second-first")
    assert request.user_id == "anonymous-first"


async def test_details_are_added_to_items(http, services):
    details = {"title": "Lamp", "categories": ["home"], "properties": {"price": 9}}
    services.synchroniser.cached_state.catalogue.get_details.return_value = details
    response = await http.post("/recommend", json={"user_id": "ada", "details": True})
    assert response.json()["items"] == [{"item_id": "lamp", "score": 0.5} | details]


@pytest.fixture
def public_price(services):
    services.settings = services.settings.model_copy(update={"public_properties": ["price"]})


async def test_token_reads_only_public_properties(http, services, token_headers, public_price):
    details = {"title": "Lamp", "categories": [], "properties": {"price": 9, "cost": 4}}
    services.synchroniser.cached_state.catalogue.get_details.return_value = details
    body = {"user_id": "ada", "details": True, "filter": {"price": 9, "categories": "home"}}
    response = await http.post("/recommend", json=body, headers=token_headers)
    assert response.json()["items"][0]["properties"] == {"price": 9}


@pytest.mark.parametrize(
    "options",
    [
        {"filter": {"cost": {"lt": 5}}},
        {"filter": {"or": [{"price": 1}, {"not": {"cost": {"exists": True}}}]}},
        {"filter": {"price": {"gt": {"anchor": "cost"}}}},
        {"boosts": [{"filter": {"cost": 4}, "multiplier": 2}]},
        {"max_per_property": {"cost": 1}},
    ],
)
async def test_token_cannot_use_a_private_property(http, token_headers, public_price, options):
    bodies = {
        "/recommend": options,
        "/similar": {"item_id": "stove", **options},
        "/page": {"lists": [{"placement": "default"}, {"placement": "default", **options}]},
    }
    for path, body in bodies.items():
        response = await http.post(path, json={"user_id": "ada", **body}, headers=token_headers)
        assert response.status_code == 403
        assert "'cost'" in response.json()["error"]["message"]


def nest_filter(depth):
    return {"not": nest_filter(depth - 1)} if depth > 1 else {"price": 1}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"price": {"below": 1}}, "one of the operators"),
        ({"price": {"lt": "cheap"}}, "a number or a date"),
        ({"price": {"in": 1}}, "an array"),
        ({"price": {"exists": 1}}, "true or false"),
        ({"price": None}, "a finite number"),
        ({"price": {}}, "a finite number"),
        ({"price": 10**400}, "a finite number"),
        ({"or": []}, "a non-empty array"),
        ({"tags": {"contains_all": []}}, "at least one value"),
        (nest_filter(9), "at most 8 levels"),
        ({"or": [{"price": 1}] * 50}, "at most 100 objects and conditions"),
        ({"price": {"in": [1] * 1001}}, "at most 1,000 values"),
    ],
)
async def test_invalid_filter_is_refused_with_its_cause(http, document, message):
    response = await http.post("/recommend", json={"user_id": "ada", "filter": document})
    assert response.status_code == 422
    assert response.json()["error"]["field"].startswith("filter.")
    assert message in response.json()["error"]["message"]


@pytest.mark.parametrize("anchors", [{}, {"item_id": "a", "item_ids": ["b"]}])
async def test_similar_needs_exactly_one_kind_of_anchor(http, anchors):
    assert (await http.post("/similar", json=anchors)).status_code == 422
