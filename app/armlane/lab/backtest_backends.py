"""The services that a backtest can run against."""

from collections.abc import Mapping, Sequence

import numpy as np

from armlane.client import Client
from armlane.data.events import Interaction
from armlane.errors import ArmlaneError, InputError
from armlane.lab.in_process_service import InProcessService
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.schemas import FeedbackEvent
from armlane.serving.requests import RecommendationRequest

SERVICE_NAME = "service"


class InProcessBackend:
    """Asks every configured arm for its list, through the serving pipeline."""

    def __init__(self, config: RoutingConfig) -> None:
        self._service = InProcessService(config, np.random.default_rng(config.seed))

    def load_history(self, clicks: Sequence[Interaction]) -> None:
        self._service.import_interactions([clicks])

    def send_events(self, clicks: Sequence[Interaction]) -> None:
        self._service.record_organic_events(clicks)

    def retrain(self) -> None:
        self._service.end_epoch(now=0)

    def recommend(self, user_id: str, list_length: int) -> Mapping[str, Sequence[str]]:
        impressions = self._service.preview(RecommendationRequest(user_id, list_length), now=0)
        return {impression.arm: impression.item_ids for impression in impressions}


class HttpBackend:
    """Takes the list of whichever arm a running service assigns. `client` has the admin key."""

    def __init__(self, client: Client) -> None:
        self._client = client
        stored_count = client.call("GET", "/admin/stats")["trained_on"]["interactions"]
        if stored_count:
            raise InputError(
                f"The service at --url holds {stored_count:,} interactions; expected a new "
                "installation, because a backtest stores the whole log in it"
            )

    def load_history(self, clicks: Sequence[Interaction]) -> None:
        self.send_events(clicks)

    def send_events(self, clicks: Sequence[Interaction]) -> None:
        events = (
            FeedbackEvent(user_id=click.user_id, item_id=click.item_id, timestamp=click.occurred_at)
            for click in clicks
        )
        if rejections := self._client.feedback(events)["rejected"]:
            raise ArmlaneError(f"The service rejected an event: {rejections[0]['reason']}")

    def retrain(self) -> None:
        self._client.call("POST", "/admin/epochs", {"settle": True}, timeout=None)

    def recommend(self, user_id: str, list_length: int) -> Mapping[str, Sequence[str]]:
        reply = self._client.recommend(user_id, list_length)
        return {SERVICE_NAME: [item["item_id"] for item in reply["items"]]}
