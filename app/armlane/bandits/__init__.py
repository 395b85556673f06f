"""Policies that turn statistics into shares. To add one, add a module and a field of `Bandits`."""

from enum import StrEnum
from typing import TYPE_CHECKING

from armlane.bandits.base import Bandit
from armlane.bandits.exp3 import Exp3
from armlane.bandits.greedy import EpsilonGreedy, Greedy
from armlane.bandits.linucb import LinUcb
from armlane.bandits.thompson import Thompson
from armlane.bandits.ucb import Ucb
from armlane.common.frozen_model import FrozenModel

__all__ = ["Bandit", "BanditName", "Bandits"]


class Bandits(FrozenModel):
    """The settings of every bandit, because an administrator can switch to any while serving."""

    greedy: Greedy = Greedy()
    epsilon_greedy: EpsilonGreedy = EpsilonGreedy()
    thompson: Thompson = Thompson()
    ucb: Ucb = Ucb()
    exp3: Exp3 = Exp3()
    linucb: LinUcb = LinUcb()

    def get_bandit(self, name: str) -> Bandit:
        bandit: Bandit = getattr(self, name)
        return bandit


# Type checkers cannot evaluate an enum whose members are computed.
if TYPE_CHECKING:
    BanditName = str
else:
    BanditName = StrEnum("BanditName", list(Bandits.model_fields))
