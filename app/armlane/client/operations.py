"""The operations of the API. `Client` documents them."""

from collections.abc import Iterable, Sequence
from itertools import batched
from uuid import uuid4

from armlane.client.protocol import Caller, Operation
from armlane.schemas import (
    Acknowledgement,
    CallOptions,
    FeedbackEvent,
    ItemCounts,
    ItemEdit,
    ItemPatchResult,
    Page,
    PageList,
    PlacementRules,
    Recommendation,
    Rejection,
    RequestOptions,
    StoredRule,
)

BATCH_SIZE = 5000
"""Events or items in one request."""


class Operations(Caller):
    def get_recommendation(
        self, user_id: str, n: int, options: RequestOptions
    ) -> Operation[Recommendation]:
        return self.call_route("POST", "/recommend", {"user_id": user_id, "n": n, **options})

    def get_similar_items(
        self, anchor: str | Sequence[str], user_id: str | None, n: int, options: RequestOptions
    ) -> Operation[Recommendation]:
        # Not a test for `str`, because an id can also be a number.
        anchor_field = "item_ids" if isinstance(anchor, list | tuple) else "item_id"
        body = {anchor_field: anchor, "user_id": user_id, "n": n, **options}
        return self.call_route("POST", "/similar", body)

    def get_page(
        self, user_id: str, lists: Sequence[PageList], options: CallOptions
    ) -> Operation[Page]:
        return self.call_route("POST", "/page", {"user_id": user_id, "lists": lists, **options})

    def send_feedback(self, events: Iterable[FeedbackEvent]) -> Operation[Acknowledgement]:
        total = Acknowledgement(accepted=0, duplicates=0, attributed=0, rejected=[])
        for batch_index, batch in enumerate(batched(events, BATCH_SIZE, strict=False)):
            # With an id, an event counts once however often it is sent.
            body = [{**event, "event_id": event.get("event_id") or uuid4().hex} for event in batch]
            reply = yield from self.call_route("POST", "/feedback", body, is_idempotent=True)
            total["accepted"] += reply["accepted"]
            total["duplicates"] += reply["duplicates"]
            total["attributed"] += reply["attributed"]
            total["rejected"] += _offset_rejections(reply["rejected"], batch_index)
        return total

    def put_items(self, items: Iterable[ItemEdit]) -> Operation[ItemCounts]:
        total = ItemCounts(created=0, updated=0, created_ids=[])
        for batch in batched(items, BATCH_SIZE, strict=False):
            reply = yield from self.call_route("PUT", "/items", batch, is_idempotent=True)
            total["created"] += reply["created"]
            total["updated"] += reply["updated"]
            total["created_ids"] += reply.get("created_ids", [])  # An older service omits it.
        return total

    def patch_items(self, items: Iterable[ItemEdit]) -> Operation[ItemPatchResult]:
        total = ItemPatchResult(updated=0, rejected=[])
        for batch_index, batch in enumerate(batched(items, BATCH_SIZE, strict=False)):
            reply = yield from self.call_route("PATCH", "/items", batch, is_idempotent=True)
            total["updated"] += reply["updated"]
            total["rejected"] += _offset_rejections(reply["rejected"], batch_index)
        return total

    def get_rules(self, placement: str) -> Operation[PlacementRules]:
        return self.call_route("GET", "/admin/rules", params={"placement": placement})

    def put_rules(
        self, placement: str, rules: Sequence[StoredRule], reason: str | None
    ) -> Operation[PlacementRules]:
        body = {"rules": rules, "reason": reason}
        return self.call_route("PUT", "/admin/rules", body, params={"placement": placement})

    def create_token(self, user_id: str, seconds: int) -> Operation[str]:
        body = {"user_id": user_id, "seconds": seconds}
        reply = yield from self.call_route("POST", "/tokens", body, is_idempotent=True)
        return str(reply["token"])

    def merge_users(self, visitor_id: str, user_id: str, *, merge_accounts: bool) -> Operation[int]:
        body = {"visitor_id": visitor_id, "user_id": user_id, "merge_accounts": merge_accounts}
        reply = yield from self.call_route("POST", "/users/merge", body, is_idempotent=True)
        return int(reply["moved"])


def _offset_rejections(rejections: Iterable[Rejection], batch_index: int) -> list[Rejection]:
    return [
        Rejection(index=batch_index * BATCH_SIZE + rejection["index"], reason=rejection["reason"])
        for rejection in rejections
    ]
