from armlane.stats.counts import ArmCounts, Totals


def test_totals_sum_the_rows_of_one_arm():
    counts = [
        ArmCounts(epoch=1, arm="mf", share=0.5, impression_count=9, hit_count=2, fallback_count=1),
        ArmCounts(epoch=1, arm="ease", share=0.5, impression_count=50, hit_count=50),
        ArmCounts(epoch=2, arm="mf", share=1, impression_count=4, hit_count=3),
    ]
    assert Totals.from_counts(counts, "mf") == Totals(served=13, hits=5, fallbacks=1)


def test_row_without_metrics_has_no_users():
    assert ArmCounts(epoch=1, arm="mf", share=1, impression_count=5).user_count == 0
