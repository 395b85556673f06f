"""Users who request recommendations and click on some of them.

ARMLANE_API_KEY=... locust -f loadtest/locustfile.py --host http://127.0.0.1:8000

The clicks are stored like any other feedback, so use a disposable installation.
"""

import os
import random
import uuid

from locust import FastHttpUser, between, task

USER_COUNT = 10_000
CLICK_PROBABILITY = 0.2


class Visitor(FastHttpUser):
    wait_time = between(0.05, 0.5)

    @task
    def request_recommendation(self) -> None:
        user_id = str(random.randint(1, USER_COUNT))
        recommendation = self._post_json("/recommend", {"user_id": user_id, "n": 10})
        if recommendation.get("items") and random.random() < CLICK_PROBABILITY:
            click = {
                "event_id": uuid.uuid4().hex,
                "user_id": user_id,
                "item_id": random.choice(recommendation["items"])["item_id"],
                "recommendation_id": recommendation["recommendation_id"],
            }
            self._post_json("/feedback", click)

    def _post_json(self, path: str, body: dict) -> dict:
        """Return the response body, or an empty dict on a failure, which Locust records."""
        headers = {"Authorization": f"Bearer {os.environ['ARMLANE_API_KEY']}"}
        response = self.client.post(path, json=body, headers=headers)
        return response.json() if response.status_code == 200 else {}
