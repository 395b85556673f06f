from dataclasses import replace

import numpy as np
import pytest

from tests.harness.arms import fit_and_score
from tests.harness.data import make_training_data


def make_details(title, categories=(), **properties):
    return {"title": title, "categories": list(categories), "properties": properties}


@pytest.fixture
def scores():
    """The scores of a user who has clicked item 0. No other item has any interaction."""
    catalogue = [
        make_details("Red camping stove", ["outdoor"], brand="Acme", image="https://cdn/a.png"),
        make_details("Gas STOVE", ["outdoor"], brand="Acme"),
        make_details("Tent", ["outdoor"]),
        make_details("Acme history", ["books"], image="https://cdn/b.png"),
        *(make_details(f"Red {noun}") for noun in ("pen", "hat", "car", "mug")),
    ]
    data = make_training_data([(0, 0)], user_count=1, item_count=9)
    return fit_and_score("content", replace(data, item_details=dict(enumerate(catalogue))))[0]


def test_more_shared_terms_give_a_higher_score(scores):
    assert scores[1] > scores[2] > 0


def test_title_word_does_not_match_a_property_word_and_addresses_do_not_match(scores):
    assert np.isneginf(scores[3])


def test_term_of_most_items_is_ignored(scores):
    assert np.isneginf(scores[4:8]).all()


def test_item_without_details_has_no_score(scores):
    assert np.isneginf(scores[8])
