"""Runs axe-core in a browser tab."""

from pathlib import Path

from tests.harness.requirements import require

AXE_SCRIPT = Path(__file__).parents[1] / "node_modules/axe-core/axe.min.js"


def list_accessibility_violations(page):
    """Return each violated rule, of any impact, with the elements that violate it."""
    script = require(AXE_SCRIPT.exists() and AXE_SCRIPT, "axe-core (npm install --prefix tests)")
    page.evaluate(script.read_text())
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then(r => r.violations)")
    return [(entry["id"], [node["html"] for node in entry["nodes"]]) for entry in violations]
