import json
from dataclasses import fields, replace

import pytest

from armlane.lifecycle.allocation import Allocation
from armlane.lifecycle.epoch import Epoch, TrainingCheckpoint
from armlane.lifecycle.placement_config import ArmEdit, Experiment, Holdout, PlacementConfig
from armlane.lifecycle.plan import Plan
from armlane.storage.sql import epoch_records
from armlane.storage.sql.epoch_records import deserialise_epoch, serialise_epoch
from tests.harness.plans import make_epoch, make_plan


@pytest.fixture
def epoch():
    """Fields of the same type have different values, so that swapping two would be noticed."""
    plan = make_plan(
        epoch=7,
        shares={"popularity": 0.1, "mf": 0.7, "ease": 0.2},
        segment_by=["device"],
        segment_shares={"device=tv": {"popularity": 0.5, "mf": 0.25, "ease": 0.25}},
        arm_overrides={"content": ArmEdit(state="paused", settings={"max_share": 0.1})},
        pinned_arm="mf",
        experiment=Experiment(name="é", reward="value", value_cap=60, number=2, first_epoch=5),
        holdout=Holdout(share=0.05, first_epoch=3, follow_up_epochs=9),
        seed=11,
        configured_lifecycle={"case": 2},
        configured_arm_specs={},
    )
    plan = replace(plan, member_models={"mf": ["a", "b"]}, failures={"ease": "MemoryError"})
    checkpoint = TrainingCheckpoint(
        snapshot_version="snapshot",
        item_bandit_version="bandit",
        log_sequence=12,
        last_import_id=13,
        impressions_until=14.5,
    )
    return replace(
        make_epoch(7, started_at=20.5),
        trained_at=15.5,
        note="Sale",
        settled_epoch=4,
        checkpoint=checkpoint,
        plans={"default": plan},
    )


def test_epoch_round_trips(epoch):
    assert deserialise_epoch(serialise_epoch(epoch)) == epoch


def test_arm_order_is_preserved(epoch):
    plan = deserialise_epoch(serialise_epoch(epoch)).plans["default"]
    assert list(plan.allocation.shares) == ["popularity", "mf", "ease"]
    assert plan.config.competing_arms == ["popularity", "mf", "ease"]


@pytest.mark.parametrize(
    ("runtime_class", "record_class"),
    [
        (Epoch, epoch_records.EpochRecord),
        (TrainingCheckpoint, epoch_records.CheckpointRecord),
        (Plan, epoch_records.PlanRecord),
        (Allocation, epoch_records.AllocationRecord),
        (PlacementConfig, epoch_records.PlacementConfigRecord),
        (Holdout, epoch_records.HoldoutRecord),
    ],
)
def test_record_has_field_for_each_runtime_field(runtime_class, record_class):
    assert len(record_class.model_fields) == len(fields(runtime_class))


def test_embedded_models_keep_their_stored_fields(epoch):
    config = json.loads(serialise_epoch(epoch))["plans"]["default"]["config"]
    assert config["lifecycle"] == {"case": 4, "traffic_fraction": 0.2, "bandit": "thompson"}
    assert config["arm_overrides"]["content"] == {"state": "paused", "settings": {"max_share": 0.1}}
    assert config["arm_specs"]["mf"].keys() == {"algorithm", "settings", "members"}
    assert config["experiment"] == {
        "name": "é",
        "control": None,
        "margin": 0.05,
        "sticky": False,
        "reward": "value",
        "value_cap": 60,
        "arms": None,
        "design": "split",
        "number": 2,
        "first_epoch": 5,
        "follow_up_epochs": 1,
    }
