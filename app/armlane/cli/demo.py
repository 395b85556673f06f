"""`armlane demo` and `armlane shop`."""

import json
import logging
import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from armlane.cli.console import (
    create_progress_bar,
    create_share_bar,
    create_share_legend,
    get_console_above_progress_bar,
    print_result,
    stdout_console,
)
from armlane.cli.datasets import load_dataset
from armlane.cli.reporting import print_report
from armlane.cli.simulate import SimulationRun, create_totals_table, replay_dataset
from armlane.client import Client
from armlane.dashboard.session import create_session_token
from armlane.importing.interactions import InteractionFile
from armlane.lab.dataset import RatingsDataset
from armlane.lab.demo_shop import create_shop_app, serve_in_background
from armlane.lab.generated_shop import GeneratedShop
from armlane.lab.replay import fetch_totals
from armlane.lab.shop_traffic import SESSIONS_PER_EPOCH, EpochTraffic, ShopTraffic
from armlane.lab.user_simulator import StartCondition
from armlane.reporting.schemas import Report
from armlane.runtime.launcher import RunningService, bind_socket, exit_on_signal, start_service
from armlane.runtime.logging_config import configure_logging
from armlane.settings import Settings

_HOST = "127.0.0.1"
_ANY_FREE_PORT = 0
_CONTROL_ARM = "trending"
_START_CONDITION = StartCondition(unit="users", fraction=0.05)


def present_demo(
    file: InteractionFile | None, *, epoch_count: int, port: int | None, should_exit: bool
) -> None:
    """Run a generated shop, or replay `file`, against a temporary service."""
    configure_logging(logging.WARNING)
    dataset = load_dataset(file) if file else None
    with exit_on_signal(), bind_socket(_HOST, _ANY_FREE_PORT) as shop_listener:
        shop_url = f"http://{_HOST}:{shop_listener.getsockname()[1]}"
        with (
            _start_temporary_service(port, shop_url) as service,
            Client(service.url, service.keys.admin_key) as client,
        ):
            print_result(f"Running on SQLite and {service.redis_description}.")
            if dataset is None:
                user_id = _run_generated_shop(client, epoch_count)
            else:
                user_id = _replay_ratings(client, dataset, epoch_count)
            _print_verdict(service, client)
            if should_exit:
                return
            with serve_in_background(create_shop_app(client, service.url), shop_listener):
                _print_next_steps(service, shop_url, user_id)
                service.supervisor.supervise_children()


def serve_shop(url: str, api_key: str, port: int) -> None:
    """Serve the example shop for the service at `url`, until SIGINT or SIGTERM."""
    with exit_on_signal(), bind_socket(_HOST, port) as listener, Client(url, api_key) as client:
        client.call("GET", "/items", params={"limit": 1})  # A wrong URL or key fails at start-up.
        with serve_in_background(create_shop_app(client, url), listener):
            print_result(f"The example shop is at http://{_HOST}:{port}")
            signal.pause()


@contextmanager
def _start_temporary_service(port: int | None, shop_url: str) -> Iterator[RunningService]:
    """The settings file and variables are ignored, so no configured store is touched."""
    with TemporaryDirectory(prefix="armlane-demo-") as data_directory:
        settings = Settings(
            data_dir=Path(data_directory),
            cors_origins=[shop_url],
            public_properties=["image", "price"],
        )
        # `model_copy` skips validation, which does not allow port 0.
        settings = settings.model_copy(update={"port": port or _ANY_FREE_PORT})
        with start_service(settings) as service:
            yield service


def _run_generated_shop(client: Client, epoch_count: int) -> str:
    """Return the id of a user who has a history."""
    shop = GeneratedShop(np.random.default_rng(0))
    print_result("A generated shop, with sessions, trends and new arrivals.")
    print_result(f"In each epoch, {SESSIONS_PER_EPOCH} shoppers open a product and get a list.\n")
    with create_progress_bar() as progress_bar:
        epochs = ShopTraffic(shop, client, time.time).run_epochs(epoch_count)
        for index, epoch in enumerate(progress_bar.track(epochs, epoch_count, description="Demo")):
            _print_traffic(epoch, with_heading=index == 0)
    stdout_console.print("", create_totals_table(fetch_totals(client), epoch.shares))
    return shop.user_ids[0]


def _print_traffic(epoch: EpochTraffic, *, with_heading: bool) -> None:
    console = get_console_above_progress_bar(stdout_console)
    if with_heading:
        console.print("Epoch  Hit rate ", create_share_legend(list(epoch.shares)))
    numbers = f"{epoch.epoch_number:5} {epoch.hit_count / SESSIONS_PER_EPOCH:9.1%} "
    console.print(numbers, create_share_bar(epoch.shares), soft_wrap=True)


def _replay_ratings(client: Client, dataset: RatingsDataset, epoch_count: int) -> str:
    """Return the id of a user who has a history."""
    print_result(f"Replaying {len(dataset.user_ids):,} users and {len(dataset.item_ids):,} items.")
    print_result("In each epoch, every user gets one item, and the bandit reallocates traffic.\n")
    replay_dataset(SimulationRun(start=_START_CONDITION, epoch_count=epoch_count), dataset, client)
    return dataset.user_ids[0]


def _print_verdict(service: RunningService, client: Client) -> None:
    print_result("")
    report_json = client.call("GET", "/admin/report", params={"control": _CONTROL_ARM})
    print_report(Report.model_validate(report_json))
    session_token = create_session_token(service.keys)
    print_result(f"\nConsole: {service.url}/dashboard/enter?ticket={session_token}")


def _print_next_steps(service: RunningService, shop_url: str, user_id: str) -> None:
    header = shlex.quote(f"Authorization: Bearer {service.keys.api_key}")
    body = shlex.quote(json.dumps({"user_id": user_id, "n": 5}))
    print_result(f"Example shop: {shop_url}")
    print_result(f"API reference: {service.url}/docs")
    print_result("\nThe service runs until Ctrl-C. To request a list:\n")
    print_result(f"  curl {service.url}/recommend -H {header} -d {body}")
