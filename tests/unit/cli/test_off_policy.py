import json

import pytest

from armlane.cli.off_policy import print_results_as_json, print_results_as_table
from armlane.errors import InputError
from armlane.reporting.off_policy import OffPolicyResult
from armlane.stats.off_policy import Estimate

RESULTS = {
    "mf": OffPolicyResult(
        users=1200,
        actual=0.1,
        self_normalised=Estimate(value=0.2, low=0.15, high=0.25),
        doubly_robust=Estimate(value=0.3, low=0.28, high=0.32),
    ),
    "ease": None,
}


def test_json_has_the_published_field_names(capsys):
    print_results_as_json(RESULTS)

    assert json.loads(capsys.readouterr().out) == {
        "mf": {
            "users": 1200,
            "actual": 0.1,
            "self_normalised": {"value": 0.2, "low": 0.15, "high": 0.25},
            "doubly_robust": {"value": 0.3, "low": 0.28, "high": 0.32},
        },
        "ease": None,
    }


def test_table_has_a_row_for_each_routing(capsys):
    print_results_as_table(RESULTS)

    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "mf 1,200 10.00% 20.00% (15.00% to 25.00%) 30.00% (28.00% to 32.00%)" in rows
    assert "ease 0" in rows


def test_routing_cannot_be_combined_with_a_file(run_command):
    with pytest.raises(InputError, match=r"--routing .* remove FILE"):
        run_command("evaluate", "ratings.csv", "--routing", "mf")
