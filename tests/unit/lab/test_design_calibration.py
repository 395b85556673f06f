from dataclasses import replace

import pytest

from armlane.lab.design_calibration import DESIGNS, run_design


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_design_can_detect_a_true_lift(design):
    """Otherwise its rate of false winners would be 0 under any test."""
    assert run_design(replace(design, lift=9), seed=0) == 1
