"""Print the seconds that LensKit 0.14's user kNN takes for one recommendation.

peers.py runs this script in LensKit's own environment, with a .npy file of (user, item) hits.
"""

import sys
import timeit

import numpy as np
import pandas as pd
from lenskit.algorithms import Recommender
from lenskit.algorithms.user_knn import UserUser

NEIGHBOUR_COUNT = 50
USER_COUNT = 100
LIST_LENGTH = 10


def measure_seconds_per_request(hits_path: str) -> float:
    hits = pd.DataFrame(np.load(hits_path), columns=["user", "item"])
    model = Recommender.adapt(UserUser(NEIGHBOUR_COUNT, feedback="implicit")).fit(hits)
    users = hits.user.unique()[:USER_COUNT]

    def recommend_to_all_users() -> None:
        for user in users:
            model.recommend(user, LIST_LENGTH)

    return min(timeit.repeat(recommend_to_all_users, number=1, repeat=3)) / len(users)


if __name__ == "__main__":
    print(measure_seconds_per_request(sys.argv[1]))
