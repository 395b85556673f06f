from armlane.bandits.linucb import LinUcb
from tests.harness.statistics import make_statistics


def test_sparse_segment_learns_from_segments_with_the_same_context_value():
    shares = LinUcb().allocate_segment_shares(
        {
            "country=de&device=desktop": make_statistics([(5000, 1000), (5000, 500)]),
            "country=de&device=mobile": make_statistics([(5000, 500), (5000, 1000)]),
            "country=fr&device=desktop": make_statistics([(5, 1), (5, 1)]),
            "country=fr&device=mobile": make_statistics([(5, 1), (5, 1)]),
        }
    )
    assert shares["country=fr&device=desktop"][0] > 0.9
    assert shares["country=fr&device=mobile"][1] > 0.9
