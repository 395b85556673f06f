"""The console, on PostgreSQL behind a TLS proxy: its session over HTTP, and its pages in Chromium.

The experiment of the default placement has been won, and no test ends it. Tests that change arms
or experiments use other placements. There are no classes, because pytest-xdist would start a
server for each.
"""

import json
import re
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import httpx
import pytest
from playwright.sync_api import expect

from armlane.client import Client
from armlane.lab.demo_shop import create_shop_app, serve_in_background
from tests.harness.accessibility import list_accessibility_violations
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import (
    ADMIN_KEY,
    API_KEY,
    Installation,
    get_item_ids,
    make_click,
)
from tests.harness.ports import LOOPBACK
from tests.harness.scenarios import click_arm, make_item_ids, make_user_ids
from tests.harness.tls_proxy import run_tls_proxy

HTML_INJECTION = '"><img src=x onerror=alert(1)>'
INLINE_PICTURE = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'/>"
PREVIEW_LENGTH = 8
PHONE_SIZE = {"width": 390, "height": 800}
SETTINGS = """
arms = ["popularity", "trending"]
new_item_share = 0
public_properties = ["image"]
picture_origins = ["https://pictures.example"]
[placement.similar]
arms = ["item_knn"]
[placement.home]
segment_by = ["device"]
[placement.email]
arms = ["popularity", "random"]
"""
PAGE_PATHS = [
    "",
    "/experiments",
    "/experiments/new",
    "/arms",
    "/rules",
    "/catalogue",
    "/catalogue/item?item_id=i0",
    "/users",
    "/users/user?user_id=u0",
    "/start",
]
FORM_PATHS = [
    "/lifecycle",
    "/pin",
    "/epoch",
    "/experiment",
    "/experiments/plan",
    "/preview",
    "/arms/add",
    "/arms/settings",
    "/arms/state",
    "/rules",
    "/rules/preview",
    "/catalogue/visibility",
    "/users/erase",
    "/start/upload?name=a.csv",
    "/start/undo",
    "/sign-out",
]


@pytest.fixture(scope="module")
def shop_listener():
    with socket.create_server((LOOPBACK, 0)) as listener:
        yield listener


@pytest.fixture(scope="module")
def server(tmp_path_factory, postgres, shop_listener):
    directory = tmp_path_factory.mktemp("console")
    (directory / "armlane.toml").write_text(SETTINGS)
    with Installation(
        directory, database_url=postgres.create_database(), cors_origins=get_origin(shop_listener)
    ) as installation:
        import_clustered_ratings(installation)
        server = installation.serve()
        server.put_items(
            *make_item_ids(0, 160),
            title=HTML_INJECTION,
            categories=[HTML_INJECTION],
            properties={"image": INLINE_PICTURE, HTML_INJECTION: HTML_INJECTION},
        )
        click_arm(server, server.recommend_all(make_user_ids(200)), "trending")
        for device, best_arm in {"<b>tv</b>": "trending", "pc": "popularity"}.items():
            options = {"placement": "home", "context": {"device": device}}
            click_arm(server, server.recommend_all(make_user_ids(80), **options), best_arm)
        server.end_epoch(settle=True, reason=HTML_INJECTION)
        server.recommend(HTML_INJECTION)
        yield server


@pytest.fixture(scope="module")
def console_url(server):
    with run_tls_proxy(server.port) as url:
        yield f"{url}/dashboard"


@pytest.fixture
def anonymous_client(console_url):
    with httpx.Client(base_url=console_url, verify=False, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def client(anonymous_client):
    anonymous_client.post("sign-in", data={"key": ADMIN_KEY})
    return anonymous_client


@pytest.fixture
def anonymous_page(page):
    session = page.context.new_cdp_session(page)
    session.send("Security.setIgnoreCertificateErrors", {"ignore": True})
    return page


@pytest.fixture
def open_page(anonymous_page, client, console_url):
    """A function that opens a path of the console in the signed-in tab."""
    cookie = {"name": "armlane_session", "value": client.cookies["armlane_session"]}
    anonymous_page.context.add_cookies([cookie | {"url": console_url}])
    return lambda path: anonymous_page.goto(console_url + path)


@pytest.fixture
def pin_arm(server):
    yield server.pin_arm
    server.call("DELETE", "/admin/pin")


def get_origin(listener):
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}"


def post_form(client, path, **fields):
    csrf_token = re.search(r'name="csrf" value="(.*?)"', client.get("live").text)[1]
    return client.post(path, data={"csrf": csrf_token, **fields})


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click_and_wait(page, name):
    """Click a button, and wait until the server has replied and the page shows the outcome."""
    with page.expect_response(lambda response: response.request.method == "POST"):
        get_button(page, name).click()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def accept_dialogues(page):
    page.on("dialog", lambda dialogue: dialogue.accept())


def sign_in(page, key=ADMIN_KEY):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def get_experiment(server, placement):
    return server.call("GET", "/admin/experiments", placement=placement)[0]


# Session


def test_forms_without_a_session_redirect(anonymous_client):
    statuses = {anonymous_client.post(path).status_code for path in FORM_PATHS}
    assert statuses == {HTTPStatus.SEE_OTHER}


def test_forms_with_a_wrong_csrf_token_are_forbidden(client):
    statuses = {client.post(path, data={"csrf": "guess"}).status_code for path in FORM_PATHS}
    assert statuses == {HTTPStatus.FORBIDDEN}


def test_pages_without_a_session_show_only_the_sign_in_form(anonymous_client):
    for path in [*PAGE_PATHS[1:], "/users/export?user_id=u0"]:
        assert "<title>Sign in" in anonymous_client.get(path).text


def test_forged_ticket_gets_no_session(anonymous_client):
    assert "set-cookie" not in anonymous_client.get("enter?ticket=forged").headers


def test_cookie_is_secure_behind_tls(anonymous_client):
    response = anonymous_client.post("sign-in", data={"key": ADMIN_KEY})
    attributes = set(response.headers["set-cookie"].split("; "))
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= attributes


def test_api_key_cannot_sign_in(anonymous_page, console_url):
    anonymous_page.goto(console_url)
    sign_in(anonymous_page, API_KEY)
    expect(anonymous_page.get_by_role("alert")).to_contain_text("admin key")


def test_signing_in_from_a_link_keeps_the_view(anonymous_page, console_url):
    url = f"{console_url}/experiments?placement=home&experiment=1&control=trending"
    anonymous_page.goto(url)
    sign_in(anonymous_page)
    expect(anonymous_page.locator("#arms")).to_contain_text("Lift over trending")
    assert anonymous_page.url == url


def test_signing_out_shows_the_sign_in_form(page, open_page):
    open_page("")
    get_button(page, "Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()


# Every page


@pytest.mark.parametrize("path", PAGE_PATHS)
def test_page_is_self_contained_and_usable(page, open_page, console_url, path):
    """One test makes all checks, because loading a page is the main cost."""
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    assert open_page(path).ok
    assert page.locator("img[src=x]").count() == 0
    assert list_accessibility_violations(page) == []

    page.set_viewport_size(PHONE_SIZE)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_SIZE["width"]
    assert list_accessibility_violations(page) == []
    assert [url for url in urls if not url.startswith((console_url, "data:"))] == []


def test_pin_is_shown_on_every_page(client, console_url, pin_arm):
    pin_arm("popularity")
    for path in [*PAGE_PATHS, "/missing"]:
        assert "is pinned to <b>popularity</b>" in client.get(console_url + path).text


def test_pin_appears_on_an_open_page_and_is_released_there(server, page, open_page, pin_arm):
    open_page("/users")
    pin_arm("popularity")
    click_and_wait(page, "Release popularity")
    assert server.list_epochs()[0]["pinned"] is None


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/", 200),
        ("/sign-in", 200),
        ("?experiment=abc", 200),
        ("/pin", 404),
        ("?period=year", 422),
        ("/experiments?experiment=abc", 422),
        ("/experiments?experiment=99999999999999999999", 422),
        ("/arms?placement=missing", 422),
        ("/catalogue?search=%00", 422),
        ("/users/user", 422),
    ],
)
def test_wrong_address_gets_a_page_with_navigation(client, console_url, path, status):
    response = client.get(console_url + path, follow_redirects=True)
    assert response.status_code == status
    assert 'aria-label="Console"' in response.text


def test_frozen_api_process_is_not_current_until_it_resumes(server, page, open_page):
    page.clock.install()
    open_page("")
    [process] = server.process.find_children("API process")
    process.suspend()
    try:
        with page.expect_request("**/dashboard"):
            page.clock.run_for(2000)
        page.clock.run_for(8000)
        expect(page.get_by_text("Not current")).to_be_visible()
        expect(page.get_by_role("img", name="Passed")).to_have_count(0)
    finally:
        process.resume()
    expect(page.get_by_text("Not current")).to_be_hidden()


def test_api_reference_needs_no_other_host(server, page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/recommend", exact=True)).to_be_visible()
    assert [url for url in urls if not url.startswith((server.url, "data:"))] == []


# Overview


def test_each_placement_shows_its_traffic(server, page, open_page):
    open_page("")
    section = page.locator("#placement-default")
    expect(section.locator("dd").first).to_have_text(str(server.get_total("served")))
    expect(section.get_by_role("img", name="Hit rate")).to_be_visible()
    expect(page.locator("#placement-email")).to_contain_text("No traffic")


def test_new_traffic_appears_and_the_focus_stays(server, page, open_page):
    open_page("")
    link = page.locator("#placement-default a").first
    link.focus()
    server.recommend("late-visitor")
    served = page.locator("#placement-default dd").first
    expect(served).to_have_text(str(server.get_total("served")))
    expect(link).to_be_focused()


# Experiments


def test_lift_is_on_a_phone_screen(page, open_page):
    page.set_viewport_size(PHONE_SIZE)
    open_page("/experiments?control=trending")
    page.locator(".lift").scroll_into_view_if_needed()
    expect(page.locator(".lift")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("img", name="Lift of popularity over trending")).to_be_visible()


def test_winner_is_shipped(server, page, open_page, pin_arm):
    accept_dialogues(page)
    open_page("/experiments")
    click_and_wait(page, "Ship trending")
    expect(page.locator("#verdict.winner")).to_contain_text("It is shipped")
    assert server.list_epochs()[0]["pinned"] == "trending"


def test_pin_of_a_losing_arm_replaces_the_heading(page, open_page, pin_arm):
    pin_arm("popularity")
    open_page("/experiments")
    expect(page.locator("#verdict.pinned h2")).to_contain_text("pinned to popularity")


def test_segments_are_listed_as_text(page, open_page):
    open_page("/experiments?placement=home&experiment=1")
    expect(page.locator("#segments")).to_contain_text("device=<b>tv</b>")


def test_planner_gives_the_days_of_the_api(server, page, open_page):
    query = {"lift": 0.1, "base_rate": 0.03, "users_per_day": 5000}
    days = server.call("GET", "/admin/experiments/plan", **query)["days"]
    open_page("/experiments/new")
    page.get_by_label("Users per day").fill("5000")
    page.get_by_label("Base rate").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator("#estimate")).to_contain_text(f"About {days:,.1f} days")


def test_dismissed_confirmation_starts_nothing(server, page, open_page):
    open_page("/experiments/new?placement=email")
    questions = []
    page.on("dialog", lambda dialogue: (questions.append(dialogue.message), dialogue.dismiss()))
    get_button(page, "Start a new experiment").click()
    number = get_experiment(server, "email")["number"]
    assert questions == [f"End experiment {number}, and start a new one? It cannot be resumed."]


def test_double_click_starts_one_experiment(server, page, open_page):
    number = get_experiment(server, "email")["number"]
    accept_dialogues(page)
    open_page("/experiments/new?placement=email")
    page.get_by_label("Name").fill(HTML_INJECTION)
    page.get_by_label("Against").select_option("random")
    page.get_by_label("Users get").select_option("interleaved")
    get_button(page, "Start a new experiment").dblclick()
    expect(page.get_by_role("link", name=f"{number + 1}: {HTML_INJECTION}")).to_be_visible()
    experiment = get_experiment(server, "email")
    assert (experiment["number"], experiment["design"]) == (number + 1, "interleaved")


def test_form_that_is_sent_twice_starts_one_experiment(server, client):
    number = get_experiment(server, "email")["number"]
    path = "experiment?placement=email"
    with ThreadPoolExecutor() as pool:
        responses = pool.map(lambda _: post_form(client, path, experiment=number), range(2))
    assert sorted(response.status_code for response in responses) == [303, 422]
    assert get_experiment(server, "email")["number"] == number + 1


def test_cap_of_zero_is_refused_beside_its_field(page, open_page):
    accept_dialogues(page)
    open_page("/experiments/new?placement=email")
    page.get_by_label("Goal").select_option("revenue")
    cap = page.get_by_label("Value cap")
    cap.fill("0")
    page.keyboard.press("Enter")
    expect(cap).to_have_accessible_description("Input should be greater than 0")
    expect(cap).to_be_focused()
    expect(page.get_by_label("Goal")).to_have_value("revenue")


def test_preview_keeps_a_past_experiment_and_logs_nothing(server, page, open_page):
    server.call("POST", "/admin/experiments", {}, placement="email")
    open_page("/experiments?placement=email&experiment=1")
    page.get_by_label("User id").fill(HTML_INJECTION)
    page.keyboard.press("Enter")
    expect(page.locator("#preview li a")).to_have_count(2 * PREVIEW_LENGTH)
    expect(page.locator("#verdict")).to_contain_text("Experiment 1")
    assert server.get_total("served", placement="email") == 0


def test_decision_says_what_to_do(server, page, open_page):
    server.call("PUT", "/admin/lifecycle", {"case": 2}, placement="email")
    server.call("POST", "/admin/experiments", {}, placement="email")
    open_page("/experiments?placement=email")
    expect(page.locator("#decisions")).to_contain_text("proven better yet")


# Arms


def test_form_changes_only_the_edited_field(server, client):
    server.call("PUT", "/admin/lifecycle", {"case": 2}, placement="email")
    outdated_fields = {"case": 4, "initial_case": 4, "initial_bandit": "thompson"}
    post_form(client, "lifecycle?placement=email", bandit="exp3", **outdated_fields)
    lifecycle = server.get_lifecycle(placement="email")
    assert (lifecycle["case"], lifecycle["bandit"]) == (2, "exp3")


def test_form_follows_another_operator_and_keeps_the_edit(server, page, open_page):
    server.call("PUT", "/admin/lifecycle", {"case": 4, "bandit": "thompson"}, placement="email")
    open_page("/arms?placement=email")
    page.get_by_label("Bandit").select_option("exp3")
    server.call("PUT", "/admin/lifecycle", {"case": 2}, placement="email")
    expect(page.get_by_label("Case")).to_have_value("2")
    click_and_wait(page, "Apply")
    lifecycle = server.get_lifecycle(placement="email")
    assert (lifecycle["case"], lifecycle["bandit"]) == (2, "exp3")


def test_double_click_ends_one_epoch_and_shows_progress(server, page, open_page):
    epoch = server.get_stats()["epoch"]
    held_requests = []
    page.route("**/epoch", lambda route: held_requests.append(route))
    open_page("/arms")
    with page.expect_request("**/epoch"):
        get_button(page, "End the epoch now").dblclick()
    expect(page.get_by_role("status")).to_have_text("Working…")
    [request] = held_requests
    request.continue_()
    expect(page.locator("#header")).to_contain_text(f"Epoch {epoch + 1}")
    expect(page.locator("#arm-trending")).to_contain_text("fitted in")


def test_form_of_an_ended_epoch_is_refused(server, client):
    epoch = server.get_stats()["epoch"]
    assert "Nothing was changed" in post_form(client, "epoch", epoch=epoch - 1).text
    assert server.get_stats()["epoch"] == epoch


def test_pin_explains_why_the_form_has_no_effect(page, open_page, pin_arm):
    open_page("/arms")
    click_and_wait(page, "Pin popularity")
    expect(page.locator("#traffic")).to_contain_text("no effect until you release the pin")


def test_arm_is_added_configured_paused_resumed_and_retired(server, page, open_page):
    accept_dialogues(page)
    open_page("/arms?placement=similar")
    state = page.locator("#arm-spare .tag")
    page.get_by_label("Algorithm").select_option("popularity")
    page.get_by_label("Name").fill("spare")
    click_and_wait(page, "Add and fit")
    page.get_by_text("Configure spare").click()
    page.get_by_label("Settings of spare").fill('{"algorithm": "random"}')
    click_and_wait(page, "Save and fit spare")
    arms = server.call("GET", "/admin/arms", placement="similar")
    assert arms["spare"]["settings"]["algorithm"] == "random"
    for verb, expected_state in {"Pause": "paused", "Resume": "active"}.items():
        click_and_wait(page, f"{verb} spare")
        expect(state).to_have_text(expected_state)
    click_and_wait(page, "Retire spare")
    expect(state).to_have_text("retired")


def test_paused_arm_says_so_in_the_report(server, page, open_page):
    server.call("PUT", "/admin/arms", {"name": "random", "paused": True}, placement="email")
    open_page("/experiments?placement=email")
    row_text = page.locator("#arms tr", has_text="random").last.inner_text()
    server.call("PUT", "/admin/arms", {"name": "random"}, placement="email")
    assert "paused" in row_text


def test_unknown_setting_is_refused_beside_its_field(page, open_page):
    open_page("/arms")
    settings = page.get_by_label("Settings that differ")
    settings.fill('{"colour": 1}')
    click_and_wait(page, "Add and fit")
    expect(settings).to_have_accessible_description("settings.colour: Unknown field")


# Catalogue


def test_item_is_found_hidden_and_unhidden(server, page, open_page):
    server.put_items("lamp/1", title="Brass Lamp")
    open_page("/catalogue")
    page.get_by_label("Id or title").fill("brass l")
    page.keyboard.press("Enter")
    click_and_wait(page, "Hide Brass Lamp")
    expect(get_button(page, "Unhide Brass Lamp")).to_be_focused()
    assert get_item_ids(server.recommend("u1", candidates=["lamp/1"], track=False)) == []
    page.get_by_role("link", name="Brass Lamp").click()
    click_and_wait(page, "Unhide Brass Lamp")
    assert server.call("GET", "/items", item_id="lamp/1")["items"][0]["hidden"] is False


def test_item_shows_its_impressions_hits_and_similar_items(server, page, open_page):
    server.put_items("kettle")
    shown = [server.recommend("tea-drinker", candidates=["kettle"]) for _ in range(2)]
    server.send_feedback([make_click(shown[0])])
    server.get_stats()  # It waits for the counts.
    open_page("/catalogue/item?item_id=kettle")
    expect(page.locator("#activity td")).to_have_text(["default", "2", "1", "50.00%"])
    expect(page.locator(".previews li")).to_have_count(PREVIEW_LENGTH)


def test_picture_address_does_not_change_the_policy(server, client):
    address = "https://elsewhere.example/a.png; script-src *"
    server.put_items("poster", properties={"image": address})
    response = client.get("catalogue/item?item_id=poster")
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert policy.endswith("; img-src data: https://pictures.example")
    assert 'src="https://elsewhere' not in response.text


# Rules


@pytest.fixture
def clear_rules(server):
    server.call("PUT", "/admin/rules", {"rules": []}, placement="home")


@pytest.mark.usefixtures("clear_rules")
def test_draft_is_previewed_while_typing_and_then_saved(server, page, open_page):
    rules = [{"name": HTML_INJECTION, "pins": [{"item_id": "i7", "position": 1}]}]
    open_page("/rules?placement=home")
    page.get_by_label("Rules (JSON)").fill(json.dumps(rules))
    expect(page.locator("#preview li").first).to_contain_text("Pinned by a rule")
    assert server.call("GET", "/admin/rules", placement="home")["rules"] == []
    page.get_by_label("Reason").fill(HTML_INJECTION)
    click_and_wait(page, "Save")
    expect(page.locator("#versions summary").first).to_contain_text(HTML_INJECTION)
    assert server.call("GET", "/admin/rules", placement="home")["rules"] == rules


@pytest.mark.usefixtures("clear_rules")
def test_invalid_draft_is_explained_beside_the_editor(page, open_page):
    open_page("/rules?placement=home")
    editor = page.get_by_label("Rules (JSON)")
    editor.fill('[{"filter": {"colour": "red"}}]')
    expect(editor).to_have_accessible_description(re.compile("No item has the property"))


@pytest.mark.usefixtures("clear_rules")
def test_draft_cannot_overwrite_a_newer_version(server, page, open_page):
    open_page("/rules?placement=home")
    page.get_by_label("Rules (JSON)").fill('[{"name": "mine"}]')
    body = {"rules": [{"name": "theirs"}], "reason": "Concurrent change"}
    server.call("PUT", "/admin/rules", body, placement="home")
    expect(page.locator("#versions summary").first).to_contain_text("Concurrent change")
    click_and_wait(page, "Save")
    expect(page.locator("#editor")).to_contain_text("while you were editing")
    assert server.call("GET", "/admin/rules", placement="home")["rules"] == body["rules"]


# Users


def test_lists_have_ids_pictures_and_reasons(page, open_page):
    open_page("/users/user?user_id=u0")
    entry = page.locator("#preview li").first
    expect(entry.locator("a")).to_have_text(HTML_INJECTION)
    expect(entry.locator("code")).to_have_text(re.compile(r"i\d+"))
    expect(entry.locator("small")).to_have_text("Popular with all users")
    expect(entry.locator("img")).to_have_js_property("naturalWidth", 9)
    expect(page.locator("#history")).to_contain_text("rating")


def test_unknown_user_is_called_unknown(page, open_page):
    open_page("/users")
    page.get_by_label("User id").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.locator("#identity")).to_contain_text("This user is unknown")


def test_export_equals_the_reply_of_the_api(server, client):
    response = client.get("users/export?user_id=u0")
    assert response.json() == server.call("GET", "/admin/users", user_id="u0")


def test_user_is_erased(server, page, open_page):
    server.send_feedback([{"user_id": "leaver", "item_id": "i0"}])
    accept_dialogues(page)
    open_page("/users/user?user_id=leaver")
    click_and_wait(page, "Erase")
    expect(page.locator("#identity")).to_contain_text("were erased")
    assert server.call("GET", "/admin/users", user_id="leaver")["feedback"] == []


# Getting started


def test_file_is_previewed_imported_and_undone(server, page, open_page, tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("customer_id,product_id\nann,i1\nbob,i2\n")
    accept_dialogues(page)
    open_page("/start")
    page.get_by_label("File", exact=True).set_input_files(path)
    click_and_wait(page, "Preview")
    expect(page.locator("#upload-result")).to_contain_text("customer_id")
    assert len(server.call("GET", "/admin/imports")["imports"]) == 1
    click_and_wait(page, "Import")
    click_and_wait(page, "Undo orders.csv")
    expect(page.locator("#imports tr", has_text="orders.csv")).to_contain_text("undone")
    server.end_epoch()  # Otherwise the retraining would start an epoch during another test.


def test_first_call_works_as_it_stands(page, open_page):
    open_page("/start")
    command = shlex.split(page.locator("#first-call").inner_text())
    proxy_options = ["--insecure", "--noproxy", "*"]
    output = subprocess.run([*command, *proxy_options], capture_output=True, check=True).stdout
    assert len(json.loads(output)["items"]) == 5


# The example shop, which shares the server


@pytest.fixture
def shop_url(server, shop_listener):
    # uvicorn closes the socket that it is given.
    with (
        Client(server.url, API_KEY) as client,
        serve_in_background(create_shop_app(client, server.url), shop_listener.dup()),
    ):
        yield get_origin(shop_listener)


def test_shop_keeps_the_focus_after_a_click(page, shop_url):
    page.goto(shop_url)
    page.locator("#items button").nth(2).press("Enter")
    expect(page.get_by_role("status")).to_contain_text("was a hit")
    expect(page.locator("#items button").nth(2)).to_be_focused()


def test_shop_has_product_and_basket_widgets(page, shop_url):
    page.set_viewport_size(PHONE_SIZE)
    page.goto(shop_url)
    page.locator("#items button").first.click()
    expect(page.locator("#similar img").first).to_be_visible()
    get_button(page, "Add to basket").click()
    expect(page.locator("#extras button")).to_have_count(PREVIEW_LENGTH)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_SIZE["width"]
    assert list_accessibility_violations(page) == []
    get_button(page, "Buy").click()
    expect(page.get_by_role("status")).to_have_text("Your purchase was recorded.")


def test_shop_says_when_armlane_has_stopped(server, page, shop_url):
    page.goto(shop_url)
    button = page.locator("#items button").first
    button.wait_for()
    page.route(f"{server.url}/**", lambda route: route.abort("connectionrefused"))
    button.click()
    expect(page.get_by_role("status")).to_contain_text("Armlane is not running")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("Armlane is not running")
