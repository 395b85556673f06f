import pytest

from armlane.errors import InputError
from armlane.reporting.off_policy import OffPolicyEvaluator
from armlane.reporting.routing import Routing
from tests.harness.plans import make_epoch
from tests.harness.records import make_impression


@pytest.fixture
def evaluator(settings, database, store_epoch):
    """Epoch 1 has 40 users, split evenly. They hit mf on mobile and ease on tv, and nothing else.

    In epoch 2, content has all traffic and one user. Epoch 3 is still open.
    """
    impressions = [
        make_impression(
            f"{arm} {device} {user} {repeat}",
            user_id=f"{arm} {device} {user}",
            arm=arm,
            context=f"device={device}",
        )
        for arm in ("mf", "ease")
        for device in ("mobile", "tv")
        for user in range(10)
        for repeat in range(2)
    ]
    hit_ids = [each.id for each in impressions if each.id.startswith(("mf mobile", "ease tv"))]
    store_epoch(make_epoch(1, shares={"mf": 0.5, "ease": 0.5}), impressions, hit_ids)
    store_epoch(make_epoch(2, shares={"content": 1}), [make_impression("2", arm="content")])
    store_epoch(make_epoch(3, shares={"random": 1}), [make_impression("3", arm="random")])
    return OffPolicyEvaluator(settings, database, "default", clock=lambda: 10_000)


@pytest.mark.parametrize(
    ("text", "expected_hit_rate"),
    [("mf", 0.5), ("device=mobile: mf; ease", 1), ("device=mobile: ease; mf", 0)],
)
def test_estimates_recover_hit_rate_of_routing(text, expected_hit_rate, evaluator):
    result = evaluator.evaluate(Routing.from_text(text))
    assert result.users == 40
    assert result.actual == 0.5
    assert result.self_normalised.value == pytest.approx(expected_hit_rate)
    assert result.doubly_robust.value == pytest.approx(expected_hit_rate)


def test_open_epoch_is_excluded(evaluator):
    assert sorted(evaluator.arm_names) == ["content", "ease", "mf"]


def test_arms_that_never_shared_an_epoch_have_no_estimate(evaluator):
    assert evaluator.evaluate(Routing.from_text("mf=0.5, content=0.5")) is None


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("random", "no impression of arm 'random'"), ("device=watch: mf; ease", "no logged request")],
)
def test_routing_outside_log_is_rejected(text, expected_message, evaluator):
    with pytest.raises(InputError, match=expected_message):
        evaluator.evaluate(Routing.from_text(text))


def test_log_without_closed_epoch_is_rejected(settings, database, store_epoch):
    store_epoch(make_epoch(1), [make_impression("1")])
    with pytest.raises(InputError, match="no impressions"):
        OffPolicyEvaluator(settings, database, "default")
