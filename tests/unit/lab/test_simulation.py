import numpy as np
import pytest

from armlane.lab.runner import run_simulation
from armlane.lab.simulation import Simulation
from armlane.lab.user_simulator import StartCondition, UserBehaviour, UserSimulator
from armlane.settings import load_settings
from tests.harness.data import ImportedInteraction, make_clustered_pairs, make_dataset

CASES = [1, 2, 3, 4]


def make_click_dataset(pairs):
    rows = [ImportedInteraction(f"u{user}", f"i{item}", 0, 1) for user, item in pairs]
    return make_dataset(rows, hit_threshold=None)


def simulate(dataset, epoch_count, start="users:0.05", behaviour=None, **settings):
    """Return the result of each epoch, and the totals by arm."""
    simulation = Simulation(load_settings(**settings).routing, dataset.catalogue)
    rng = np.random.default_rng(0)
    users = UserSimulator(dataset.interactions, StartCondition.from_text(start), rng, behaviour)
    results = list(run_simulation(simulation, users, epoch_count))
    return results, simulation.get_totals()


def simulate_delayed_feedback(case):
    dataset = make_click_dataset(make_clustered_pairs())
    return simulate(dataset, 6, "ratings:0.3", UserBehaviour(delay=0.4), case=case)


@pytest.mark.parametrize("case", CASES)
def test_run_is_reproducible_from_seed(case):
    assert simulate_delayed_feedback(case) == simulate_delayed_feedback(case)


@pytest.mark.parametrize("case", CASES)
def test_every_delayed_hit_is_credited_to_an_arm(case):
    results, totals = simulate_delayed_feedback(case)
    hit_count = sum(result.hits for result in results)
    assert hit_count > 100
    assert sum(arm.hits for arm in totals.values()) == hit_count


def test_recall_reaches_one_once_every_item_has_been_shown():
    dataset = make_click_dataset(make_clustered_pairs())
    results, _ = simulate(dataset, 18, behaviour=UserBehaviour(n=10), preset="paper")
    assert results[-1].recall == 1


def test_lists_longer_than_catalogue_are_padded():
    dataset = make_click_dataset([(0, 0), (1, 1)])
    results, _ = simulate(dataset, 2, "users:0", UserBehaviour(n=5))
    assert [result.hits for result in results] == [2, 0]


def test_no_arm_beats_chance_when_hidden_ratings_are_noise(rng):
    """An arm that could see the hidden ratings would exceed their density of 0.1."""
    dataset = make_click_dataset(np.argwhere(rng.random((1000, 200)) < 0.1))
    _, totals = simulate(dataset, 10, case=2, traffic_fraction=1)
    hit_rates = [arm.hits / arm.served for arm in totals.values()]
    assert hit_rates == pytest.approx([0.1] * 5, abs=0.025)
