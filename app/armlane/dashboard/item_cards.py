"""Items as the pages list them, with a picture where the content security policy allows one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from armlane.serving.container import ServiceContainer

PICTURE_PROPERTIES = ("image", "image_url", "picture")


class ItemCard(NamedTuple):
    item_id: str
    title: str | None
    picture_url: str | None


def create_item_card(services: ServiceContainer, item_id: str) -> ItemCard:
    details = services.synchroniser.cached_state.catalogue.get_details(item_id)
    picture_url = find_picture_url(details["properties"], services.settings.picture_origins)
    return ItemCard(item_id=item_id, title=details["title"], picture_url=picture_url)


def find_picture_url(properties: Mapping[str, Any], origins: Sequence[str]) -> str | None:
    """Return the first picture that is inline, or is served by one of `origins`."""
    prefixes = ("data:image/", *(f"{origin}/" for origin in origins))
    urls = (properties.get(name) for name in PICTURE_PROPERTIES)
    return next((url for url in urls if isinstance(url, str) and url.startswith(prefixes)), None)
