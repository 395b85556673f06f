"""Inject faults under traffic, and reconcile what was acknowledged with what was stored.

Run it from the checkout: `.venv/bin/python -m loadtest.faults [NAME…]`. `disk_full` requires root.
The exit status is 1 if an invariant is violated.
"""

import argparse
import json
import sys
from dataclasses import asdict, dataclass, replace

from loadtest.audit import Audit, audit_installation
from loadtest.deployment import run_deployment
from loadtest.injections import FAULTS
from loadtest.traffic import TrafficGenerator
from tests.harness.servers import run_postgres_server

TABLE_HEADER = """\
| Fault | Events | Violations | `/recommend` answered | Impressions uncounted | Recovery |
|---|---|---|---|---|---|"""


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    fault_names: list[str]
    audit: Audit
    recovery_seconds: float
    """The longest over the faults."""

    def format_table_row(self):
        cells = [
            ", ".join(f"`{name}`" for name in self.fault_names),
            f"{self.audit.event_count:,}",
            "; ".join(self.audit.violations) or "0",
            f"{self.audit.answered_fraction:.2%}",
            f"{self.audit.uncounted_impression_count:,}",
            f"{self.recovery_seconds:.1f} s",
        ]
        return f"| {' | '.join(cells)} |"

    def format_json(self):
        fields = {"faults": self.fault_names, "recovery_seconds": self.recovery_seconds}
        return json.dumps(fields | asdict(self.audit))


def run_trial(postgres, fault_names, event_count, *, visit_interval_seconds, corrupts_database):
    """Inject the faults in turn, with equal traffic before, between and after them."""
    faults = [FAULTS[name] for name in fault_names]
    events_per_phase = event_count / (len(faults) + 1)
    recovery_times = []
    violations = []
    needs = {need for fault in faults for need in fault.needs}
    with run_deployment(postgres, needs) as deployment:
        traffic = deployment.traffic = TrafficGenerator(
            deployment.port, visit_interval_seconds=visit_interval_seconds
        )
        with traffic:
            for fault in faults:
                traffic.wait_for_events(events_per_phase)
                violations.extend(inject_fault(fault, deployment))
                recovery_times.append(deployment.measure_recovery())
            traffic.wait_for_events(events_per_phase)
        if corrupts_database:
            corrupt_database(deployment, traffic.traffic_log)
        audit = audit_installation(
            traffic.traffic_log,
            deployment.installation,
            deployment.server,
            may_lose_impressions=any(fault.may_lose_impressions for fault in faults),
            may_reuse_epochs=any(fault.may_reuse_epochs for fault in faults),
        )
    audit = replace(audit, violations=violations + audit.violations)
    return TrialResult(fault_names=fault_names, audit=audit, recovery_seconds=max(recovery_times))


def inject_fault(fault, deployment):
    """Return the violations that the fault's own assertions found."""
    try:
        fault.inject(deployment)
    except AssertionError as error:
        return [f"{fault.inject.__name__}: {error}"]
    return []


def corrupt_database(deployment, traffic_log):
    with deployment.connect_to_postgres() as connection:
        connection.execute("DELETE FROM feedback WHERE event_id = %s", [min(traffic_log.event_ids)])
    deployment.server.get_stats()  # leaves the worker no counts to write during the update
    with deployment.connect_to_postgres() as connection:
        connection.execute("UPDATE arm_counts SET impression_count = impression_count + 1")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=FAULTS, metavar="NAME", help="%(choices)s; by default, all"
    )
    parser.add_argument(
        "--events", type=int, default=50_000, help="events for each deployment (%(default)s)"
    )
    parser.add_argument(
        "--interval",
        type=float,
        default=0,
        help="seconds between the visits of each connection (%(default)s)",
    )
    parser.add_argument(
        "--one-deployment", action="store_true", help="inject all faults into the same deployment"
    )
    parser.add_argument(
        "--corrupt-database",
        action="store_true",
        help="delete an event and change the counts before the audit, which must then fail",
    )
    parser.add_argument("--json", action="store_true", help="print one object for each deployment")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    fault_names = arguments.names or list(FAULTS)
    trials = [fault_names] if arguments.one_deployment else [[name] for name in fault_names]
    violations = []
    if not arguments.json:
        print(TABLE_HEADER)
    with run_postgres_server() as postgres:
        for trial_faults in trials:
            result = run_trial(
                postgres,
                trial_faults,
                arguments.events,
                visit_interval_seconds=arguments.interval,
                corrupts_database=arguments.corrupt_database,
            )
            print(result.format_json() if arguments.json else result.format_table_row(), flush=True)
            violations.extend(result.audit.violations)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
