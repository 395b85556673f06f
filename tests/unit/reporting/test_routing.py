import pytest

from armlane.errors import InputError
from armlane.reporting.routing import Routing


@pytest.mark.parametrize(
    ("context", "expected_shares"),
    [
        ("country=de&device=mobile", {"mf": 1}),
        ("country=fr&device=mobile", {"content": 1}),
        ("country=de", {"ease": 0.8, "popularity": 0.2}),
        ("", {"ease": 0.8, "popularity": 0.2}),
    ],
)
def test_first_matching_rule_applies(context, expected_shares):
    routing = Routing.from_text(
        "Device=Mobile, country=de: mf; device=mobile: content; ease=0.8, popularity=0.2"
    )
    assert routing.get_shares(context) == expected_shares


def test_condition_matches_url_encoded_context_value():
    routing = Routing.from_text("city=são paulo: mf; ease")
    assert routing.get_shares("city=s%C3%A3o+paulo") == {"mf": 1}


def test_rounded_shares_are_normalised():
    shares = Routing.from_text("a=0.33, b=0.33, c=0.33").get_shares("")
    assert shares == pytest.approx({"a": 1 / 3, "b": 1 / 3, "c": 1 / 3})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "add up to 1"),
        ("mf=0.5", "add up to 1"),
        ("device=mobile:; mf", "add up to 1"),
        ("mf, ease", "add up to 1"),
        ("mf=half, ease=half", "add up to 1"),
        ("mf=nan", "add up to 1"),
        ("mf=2, ease=-1", "add up to 1"),
        ("device=mobile: mf", "must end with a rule that has no conditions"),
        ("device=mobile, device=tablet: mf; ease", "repeats the name 'device'"),
        ("mf=0.5, mf=0.5", "repeats the name 'mf'"),
    ],
)
def test_invalid_routing_is_rejected(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Routing.from_text(text)
