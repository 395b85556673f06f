import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from armlane.bandits import Bandits
from armlane.data.context import bucket_history_lengths, encode_context, get_segment, split_features
from armlane.lifecycle.segments import allocate_segments, compute_homogeneity_p_value
from armlane.stats.arm_statistics import SegmentStatistics
from tests.harness.statistics import make_segment_counts

COMMON_SHARES = np.array([0.5, 0.5])


def make_segment_statistics(desktop_rates, mobile_rates):
    hit_rates_by_segment = {"device=desktop": desktop_rates, "device=mobile": mobile_rates}
    counts = [
        make_segment_counts(segment, arm, share=0.5, user_count=5000, hit_rate=hit_rate)
        for segment, hit_rates in hit_rates_by_segment.items()
        for arm, hit_rate in zip("ab", hit_rates, strict=True)
    ]
    return SegmentStatistics.from_counts(counts, ["a", "b"])


def test_equal_traffic_gives_pearsons_test_of_the_hit_counts():
    statistics = make_segment_statistics([0.1, 0.12], [0.2, 0.21])
    expected_p_value = chi2_contingency([[500, 600], [1000, 1050]], correction=False).pvalue
    assert compute_homogeneity_p_value(statistics) == pytest.approx(expected_p_value)


def test_segments_that_differ_only_in_base_rate_use_the_common_shares():
    statistics = make_segment_statistics([0.1, 0.2], [0.2, 0.4])
    assert allocate_segments(Bandits().thompson, statistics, ["device"], COMMON_SHARES) == {}


@pytest.mark.parametrize("name", Bandits.model_fields)
def test_each_segment_favours_its_best_arm_and_keeps_the_minimum_share(name):
    statistics = make_segment_statistics([0.2, 0.1], [0.1, 0.2])
    shares = allocate_segments(Bandits().get_bandit(name), statistics, ["device"], COMMON_SHARES)
    assert 0.02 - 1e-9 <= shares["device=desktop"][1] < 0.1
    assert 0.02 - 1e-9 <= shares["device=mobile"][0] < 0.1


def test_segments_of_other_context_keys_get_no_shares():
    statistics = make_segment_statistics([0.2, 0.1], [0.1, 0.2])
    assert allocate_segments(Bandits().thompson, statistics, ["country"], COMMON_SHARES) == {}


@given(st.dictionaries(st.sampled_from("abc"), st.text(min_size=1)))
def test_context_value_cannot_inject_another_key_into_the_segment(context):
    encoded_context = encode_context(context)
    assert len(split_features(encoded_context)) == len(context)
    selected_context = encode_context({"b": context.get("b")})
    assert get_segment(encoded_context, ["b"]) == get_segment(selected_context, ["b"])


def test_history_lengths_fall_into_the_documented_segments():
    segments = bucket_history_lengths(np.array([0, 1, 4, 5, 19, 20]))
    assert segments == [f"history={name}" for name in ("0", "1-4", "1-4", "5-19", "5-19", "20-")]
