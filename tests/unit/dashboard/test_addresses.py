import shlex

import pytest

from armlane.dashboard.item_cards import find_picture_url
from armlane.dashboard.page_route import find_invalid_field
from armlane.dashboard.pages.getting_started import build_import_command
from armlane.dashboard.urls import build_url, restrict_to_console
from armlane.errors import InputError
from armlane.settings import Settings

PICTURE_ORIGINS = ["https://cdn.example"]


def test_url_omits_default_parameters():
    assert build_url("", "default", experiment=None) == "/dashboard"


def test_url_encodes_parameters():
    url = build_url("/experiments", "home", experiment=2, control="a&b")
    assert url == "/dashboard/experiments?placement=home&experiment=2&control=a%26b"


@pytest.mark.parametrize("url", ["", "//other.example", "https://other.example", "/dashboards"])
def test_sign_in_cannot_redirect_out_of_the_console(url):
    assert restrict_to_console(url) == "/dashboard"


@pytest.mark.parametrize("url", ["https://cdn.example/a.png", "data:image/png;base64,AA=="])
def test_picture_is_inline_or_from_a_listed_origin(url):
    assert find_picture_url({"image_url": url}, PICTURE_ORIGINS) == url


@pytest.mark.parametrize(
    "url",
    [
        "https://cdn.example.other.example/a.png",
        "https://cdn.example@other.example/a.png",
        "javascript:alert(1)",
        "data:text/html,a",
        "/dashboard/enter",
        ["https://cdn.example/a.png"],
    ],
)
def test_other_picture_is_not_shown(url):
    assert find_picture_url({"image": url}, PICTURE_ORIGINS) is None


def test_picture_origin_cannot_add_a_directive():
    with pytest.raises(ValueError, match="invalid origin"):
        Settings(picture_origins=["https://cdn.example;script-src"])


@pytest.mark.parametrize(
    ("error", "field"),
    [
        (InputError("Invalid", "query.name"), "name"),
        (InputError("Invalid", "rules.0.filter"), "rules"),
        (InputError("value_cap=5 was given with reward='hit'"), "value_cap"),
        (InputError("All arms would be paused"), ""),
    ],
)
def test_error_names_its_form_field(error, field):
    assert find_invalid_field(error) == field


def test_import_command_names_the_absolute_data_directory(tmp_path):
    arguments = shlex.split(build_import_command(Settings(data_dir="my data")))
    assert arguments == ["armlane", "import", "--data-dir", str(tmp_path / "my data")]


def test_import_command_is_omitted_if_it_needs_a_secret():
    assert build_import_command(Settings(database_url="postgresql://ada:secret@db/a")) is None
