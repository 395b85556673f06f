from armlane.bandits.thompson import Thompson
from armlane.lab.small_site import Site, run_site


def test_default_bandit_earns_most_hits_and_reaches_a_verdict():
    result = run_site(Site(users_per_day=20_000), Thompson(), seed=0)
    assert result.hit_fraction > 0.93
    assert result.winner == 0
