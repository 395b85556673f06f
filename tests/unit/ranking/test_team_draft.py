from collections import Counter

import numpy as np
import pytest

from armlane.ranking.team_draft import draft_teams


def test_positions_on_which_the_arms_agree_belong_to_neither(rng):
    sources = draft_teams({"mf": [1, 2, 4], "ease": [1, 3, 4]}, rng)
    assert sources == {1: "interleaved", 2: "mf", 3: "ease", 4: "interleaved"}


def test_arms_own_equally_many_positions_in_their_own_order(rng):
    for _ in range(200):
        rankings = {arm: rng.permutation(12)[: rng.integers(9)].tolist() for arm in ("mf", "ease")}
        sources = draft_teams(rankings, rng)
        assert sources.keys() == {*rankings["mf"], *rankings["ease"]}
        position_counts = Counter(sources.values())
        assert position_counts["mf"] == position_counts["ease"]
        for arm, ranking in rankings.items():
            ranks = [ranking.index(item) for item, source in sources.items() if source == arm]
            assert ranks == sorted(ranks)


def test_each_position_belongs_to_either_arm_equally_often(rng):
    rankings = {"mf": [1, 2, 3, 4], "ease": [2, 5, 1, 6]}
    owners = np.array([list(draft_teams(rankings, rng).values()) for _ in range(2000)])
    assert (owners == "mf").mean(axis=0) == pytest.approx(0.5, abs=0.05)
