import numpy as np
import pytest

from armlane.lifecycle.count_blocks import CountBlock
from armlane.stats.counts import ArmCounts, Totals
from armlane.stats.metrics import HIT_METRIC

EPOCHS = range(1, 9)


def make_row(epoch, arm, user_count, hit_count, segment=""):
    return ArmCounts.from_user_hits(
        epoch=epoch,
        arm=arm,
        share=user_count / 1000,
        user_count=user_count,
        hit_count=hit_count,
        segment=segment,
    )


EQUAL_ARMS_WITH_DRIFT = [
    make_row(1, "mf", 900, 180),
    make_row(1, "ease", 100, 20),
    make_row(2, "mf", 100, 2),
    make_row(2, "ease", 900, 18),
]


def test_standardised_rates_ignore_a_drifting_base_rate():
    rows = CountBlock.from_counts(EQUAL_ARMS_WITH_DRIFT).to_routing_counts(EPOCHS)
    rates = [row.metrics["hit"].sum / row.user_count for row in rows]
    assert rates == pytest.approx([0.11, 0.11], rel=0.01)


def test_plain_rows_keep_the_users_and_their_mean_share():
    rows = CountBlock.from_counts(EQUAL_ARMS_WITH_DRIFT).to_summary(EPOCHS).counts
    assert [(row.user_count, row.share, row.hit_count) for row in rows] == [
        (1000, 0.5, 182),
        (1000, 0.5, 38),
    ]


def test_sum_of_blocks_equals_block_of_all_counts():
    rng = np.random.default_rng(0)
    counts = [
        make_row(epoch, arm, int(rng.integers(50, 500)), int(rng.integers(50)), segment)
        for epoch in EPOCHS
        for segment in ("c=a", "c=b")
        for arm in ("mf", "ease")
    ]
    merged = CountBlock.from_counts(counts[:16]) + CountBlock.from_counts(counts[16:])
    for row, expected_row in zip(merged.rows, CountBlock.from_counts(counts).rows, strict=True):
        assert row.traffic == pytest.approx(expected_row.traffic)
        assert row.metrics["hit"] == pytest.approx(expected_row.metrics["hit"])


def test_evidence_of_a_sum_of_blocks_compares_the_arms_within_each_epoch():
    first_epoch, second_epoch = EQUAL_ARMS_WITH_DRIFT[:2], EQUAL_ARMS_WITH_DRIFT[2:]
    block = CountBlock.from_counts(first_epoch) + CountBlock.from_counts(second_epoch)
    rewards = block.evidence.select_sums(["mf", "ease", "absent"], HIT_METRIC).reward_sums
    assert [rewards[0, 1], rewards[1, 0], rewards[0, 2]] == pytest.approx([22, 22, 0])


def test_rare_segments_are_summed_as_unsegmented_traffic(monkeypatch):
    monkeypatch.setattr("armlane.lifecycle.count_blocks.MAX_BLOCK_SEGMENTS", 1)
    counts = [make_row(1, "mf", size, 1, segment=f"c={size}") for size in (10, 30, 20)]
    rows = CountBlock.from_counts(counts).to_routing_counts(EPOCHS)
    assert {row.segment: row.user_count for row in rows} == {"c=30": 30, "": 30}
    assert Totals.from_counts(rows, "mf") == Totals(served=60, hits=3)
