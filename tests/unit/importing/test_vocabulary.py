import pytest

from armlane.importing.vocabulary import find_event_meaning

NAMES_BY_MEANING = {
    "view": ["view", "Product Viewed", "pageview", "view_item", "read"],
    "click": ["click", "Product Clicked", "like", "star", "add_to_wishlist"],
    "add_to_cart": ["addtocart", "AddToCart", "Product Added", "cart"],
    "purchase": ["transaction", "Order Completed", "BUY"],
    "refund": ["Order Refunded", "order_cancelled", "item_returned"],
    "dismiss": ["dislike", "not_interested"],
    "ignore": ["Product Removed", "cart_remove", "remove_from_cart", "unlike", "impression"],
    None: ["zap", "preview", "restart"],
}


@pytest.mark.parametrize(("meaning", "names"), NAMES_BY_MEANING.items())
def test_event_names_have_their_meaning(meaning, names):
    assert {name: find_event_meaning(name) for name in names} == dict.fromkeys(names, meaning)
