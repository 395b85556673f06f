"""The algorithms that settings can name: the built-in ones, and those of installed plugins."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from armlane.arms.average_rating import AverageRating
from armlane.arms.base import Arm
from armlane.arms.blend.arm import Blend
from armlane.arms.bought_together import BoughtTogether
from armlane.arms.buy_again import BuyAgain
from armlane.arms.cluster_bandit import ClusterBandit
from armlane.arms.content import Content
from armlane.arms.ease import Ease
from armlane.arms.ensemble import Ensemble
from armlane.arms.feedback_mf import FeedbackMf
from armlane.arms.item_knn import ItemKnn
from armlane.arms.mf import MatrixFactorisation
from armlane.arms.newest import Newest
from armlane.arms.popularity import Popularity
from armlane.arms.random import Random
from armlane.arms.remote import Remote
from armlane.arms.sequence import Sequence
from armlane.arms.session_mf import SessionMf
from armlane.arms.trending import Trending
from armlane.arms.user_knn import UserKnn
from armlane.errors import InputError

ENTRY_POINT_GROUP = "armlane.arms"

BUILT_IN_ALGORITHMS: dict[str, type[Arm]] = {
    "random": Random,
    "popularity": Popularity,
    "average_rating": AverageRating,
    "user_knn": UserKnn,
    "item_knn": ItemKnn,
    "mf": MatrixFactorisation,
    "ease": Ease,
    "feedback_mf": FeedbackMf,
    "content": Content,
    "session_mf": SessionMf,
    "cluster_bandit": ClusterBandit,
    "trending": Trending,
    "sequence": Sequence,
    "blend": Blend,
    "buy_again": BuyAgain,
    "bought_together": BoughtTogether,
    "newest": Newest,
    "ensemble": Ensemble,
    "remote": Remote,
}


@cache
def load_algorithms() -> dict[str, type[Arm]]:
    """Return every algorithm by name. A plugin overrides a built-in algorithm of the same name."""
    plugins = {
        entry_point.name: _load_plugin(entry_point)
        for entry_point in entry_points(group=ENTRY_POINT_GROUP)
    }
    return BUILT_IN_ALGORITHMS | plugins


def _load_plugin(entry_point: EntryPoint) -> type[Arm]:
    summary = f"Arm {entry_point.name} cannot be loaded from {entry_point.value}"
    try:
        arm_type = entry_point.load()
    except Exception as error:
        raise InputError(f"{summary}: {error}") from None
    if not (isinstance(arm_type, type) and issubclass(arm_type, Arm)):
        raise InputError(f"{summary}: it is not a subclass of armlane.arms.Arm")
    return arm_type
