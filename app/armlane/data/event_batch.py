"""Events as arrays, together with the ids that their indices refer to."""

from typing import NamedTuple, Self

from armlane.data.event_columns import EventColumns
from armlane.data.id_index import IdIndex


class EventBatch(NamedTuple):
    user_ids: list[str]
    item_ids: list[str]
    events: EventColumns

    def encode(self, users: IdIndex, items: IdIndex) -> EventColumns:
        """Return the events with the indices of `users` and `items`, adding unknown ids to them."""
        return self.events._replace(
            user_indices=users.encode(self.user_ids)[self.events.user_indices],
            item_indices=items.encode(self.item_ids)[self.events.item_indices],
        )

    def sort_ids(self) -> Self:
        """Return the same events, with users and items indexed in the order of their ids."""
        users = IdIndex(sorted(self.user_ids))
        items = IdIndex(sorted(self.item_ids))
        return type(self)(user_ids=users.ids, item_ids=items.ids, events=self.encode(users, items))
