import numpy as np
import pytest
from scipy.stats import chi2_contingency, chisquare
from scipy.stats.contingency import crosstab

from armlane.lifecycle.placement_config import Experiment, Holdout
from tests.harness.plans import make_plan

SHARES = {"mf": 0.5, "ease": 0.3, "popularity": 0.2}
HOLDOUT = Holdout(share=0.3, first_epoch=2, follow_up_epochs=5)
USER_IDS = [f"u{index}" for index in range(10_000)]
MIN_P_VALUE = 0.001


def assign_all_users(plan, context=""):
    return plan.assign_arms(USER_IDS, [context] * len(USER_IDS))


def assert_follows_shares(arms, shares):
    observed_counts = [arms.count(arm) for arm in shares]
    expected_counts = [share * len(arms) for share in shares.values()]
    assert chisquare(observed_counts, expected_counts).pvalue > MIN_P_VALUE


def assert_independent(first_arms, second_arms):
    assert chi2_contingency(crosstab(first_arms, second_arms).count).pvalue > MIN_P_VALUE


@pytest.mark.parametrize(
    ("plan_fields", "expected_initials"),
    [
        ({}, "memeepmpmmmmmpempmemmmmememmmpmmpeppmepm"),
        ({"epoch": 8}, "mmmmmeemmemememmmmmmemmmmpmeemmmpmemmeee"),
        ({"seed": 3}, "emmpeeeemmeemmpmemmmmpmmpmmemmmpmmmppmpp"),
        ({"placement": "home"}, "mmmemmempemmeemmpeemepemepmmepmmmmmppemm"),
        (
            {"experiment": Experiment(sticky=True, first_epoch=4)},
            "ppmmpmpemmmmeemmemppmmeemmppmmpmpmeepemp",
        ),
        ({"seed": 3, "holdout": HOLDOUT}, "emhhheeemmeemhpmhmhmmphmpmmhhmmhmhmpphhh"),
        (
            {
                "segment_by": ["device"],
                "segment_shares": {"device=mobile": {"mf": 0.1, "ease": 0.1, "popularity": 0.8}},
            },
            "pmpepmmpmmempmpmpmeepepppmpeempmpmpmempp",
        ),
    ],
    ids=["default", "epoch", "seed", "placement", "sticky", "holdout", "segments"],
)
def test_assignments_match_the_first_release(plan_fields, expected_initials):
    """Never update these values: a difference means that an upgrade reassigns users."""
    user_ids = [f"user-{index}" for index in range(38)] + ["42", "Zoë"]
    contexts = ["device=mobile&history=0", "device=desktop&history=0"] * 20
    plan = make_plan(**{"epoch": 7, "shares": SHARES} | plan_fields)
    assert "".join(arm[0] for arm in plan.assign_arms(user_ids, contexts)) == expected_initials


def test_users_are_assigned_according_to_the_shares():
    assert_follows_shares(assign_all_users(make_plan(shares=SHARES)), SHARES)


def test_arm_with_no_share_gets_no_users():
    plan = make_plan(shares={"mf": 0.7, "ease": 0, "popularity": 0.3, "random": 0})
    assert set(assign_all_users(plan)) == {"mf", "popularity"}


@pytest.mark.parametrize("plan_fields", [{"epoch": 2}, {"placement": "home"}], ids=str)
def test_epochs_and_placements_assign_independently(plan_fields):
    first_arms = assign_all_users(make_plan(shares=SHARES))
    assert_independent(first_arms, assign_all_users(make_plan(shares=SHARES, **plan_fields)))


def test_sticky_experiment_keeps_assignments_across_epochs():
    experiment = Experiment(sticky=True)
    first_plan = make_plan(epoch=1, shares=SHARES, experiment=experiment)
    later_plan = make_plan(epoch=9, shares=SHARES, experiment=experiment)
    assert assign_all_users(first_plan) == assign_all_users(later_plan)


def test_holdout_has_the_same_users_in_every_epoch_and_placement():
    first_arms = np.array(assign_all_users(make_plan(holdout=HOLDOUT)))
    other_arms = np.array(assign_all_users(make_plan(epoch=9, placement="home", holdout=HOLDOUT)))
    assert ((first_arms == "holdout") == (other_arms == "holdout")).all()
    assert_follows_shares(first_arms.tolist(), {"mf": 0.7, "holdout": 0.3})


def test_pin_suspends_the_holdout():
    assert set(assign_all_users(make_plan(holdout=HOLDOUT, pinned_arm="mf"))) == {"mf"}


@pytest.fixture
def segmented_plan():
    return make_plan(
        shares={"mf": 0.5, "ease": 0.5},
        segment_by=["device"],
        segment_shares={"device=mobile": {"mf": 0.1, "ease": 0.9}},
    )


def test_segment_uses_its_own_shares(segmented_plan):
    arms = assign_all_users(segmented_plan, "device=mobile")
    assert_follows_shares(arms, {"mf": 0.1, "ease": 0.9})


def test_unknown_segment_uses_the_common_shares(segmented_plan):
    assert_follows_shares(assign_all_users(segmented_plan, "device=tv"), {"mf": 0.5, "ease": 0.5})


def test_context_outside_segment_by_does_not_affect_assignment(segmented_plan):
    arms = assign_all_users(segmented_plan, "device=mobile")
    assert assign_all_users(segmented_plan, "country=de&device=mobile") == arms


def test_segments_assign_independently(segmented_plan):
    mobile_arms = assign_all_users(segmented_plan, "device=mobile")
    assert_independent(mobile_arms, assign_all_users(segmented_plan, "device=tv"))


def test_empty_batch_has_no_assignments(segmented_plan):
    assert segmented_plan.assign_arms([], []) == []
