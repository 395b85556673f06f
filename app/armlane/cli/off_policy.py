"""`armlane evaluate` without a file: off-policy evaluation on the service's log."""

from collections.abc import Mapping, Sequence
from contextlib import closing

import orjson

from armlane.cli.console import create_table, stdout_console
from armlane.reporting.off_policy import OffPolicyEvaluator, OffPolicyResult
from armlane.reporting.routing import Routing
from armlane.settings import Settings
from armlane.stats.off_policy import Estimate
from armlane.storage.sql.database import Database

type ResultsByRouting = Mapping[str, OffPolicyResult | None]
"""None for a routing that the log cannot evaluate."""


def evaluate_log(
    settings: Settings, placement: str, routing_texts: Sequence[str], *, as_json: bool
) -> None:
    """Print estimates for each routing; by default, for each logged arm serving all users."""
    routings = {text: Routing.from_text(text) for text in routing_texts}
    with closing(Database.open_existing(settings)) as database:
        evaluator = OffPolicyEvaluator(settings, database, placement)
        if not routings:
            routings = {arm: Routing.from_text(arm) for arm in sorted(evaluator.arm_names)}
        results = {text: evaluator.evaluate(routing) for text, routing in routings.items()}
    if as_json:
        print_results_as_json(results)
    else:
        print_results_as_table(results)


def print_results_as_json(results: ResultsByRouting) -> None:
    document = {text: _serialise_result(result) for text, result in results.items()}
    print(orjson.dumps(document).decode())


def print_results_as_table(results: ResultsByRouting) -> None:
    headings = ["Routing", "Users", "As routed", "Self-normalised", "Doubly robust"]
    rows = {text: _format_result(result) for text, result in results.items()}
    stdout_console.print("The fraction of users with a hit: observed, and estimated by routing.\n")
    stdout_console.print(create_table(headings, rows))


def _serialise_result(result: OffPolicyResult | None) -> dict[str, object] | None:
    if result is None:
        return None
    return {
        "users": result.users,
        "actual": result.actual,
        "self_normalised": _serialise_estimate(result.self_normalised),
        "doubly_robust": _serialise_estimate(result.doubly_robust),
    }


def _serialise_estimate(estimate: Estimate) -> dict[str, float]:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def _format_result(result: OffPolicyResult | None) -> list[str]:
    if result is None:
        return ["0"]
    return [
        f"{result.users:,}",
        f"{result.actual:.2%}",
        _format_estimate(result.self_normalised),
        _format_estimate(result.doubly_robust),
    ]


def _format_estimate(estimate: Estimate) -> str:
    return f"{estimate.value:.2%} ({estimate.low:.2%} to {estimate.high:.2%})"
