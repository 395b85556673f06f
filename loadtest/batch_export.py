"""The rate and the peak memory of `armlane batch`, on generated users.

`.venv/bin/python -m loadtest.batch_export USER_COUNT ARM,ARM`. The rate is in users for each second
of the command's CPU time, without the time that it takes for one user.
"""

import os
import sys
from pathlib import Path
from resource import struct_rusage
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from loadtest.generated import FIRST_TIMESTAMP, GENRE_COUNT, POPULARITY_RANK_OFFSET
from tests.harness.installation import Installation

ITEM_COUNT = 10_000
EVENTS_PER_USER = 3
TRAINING_TIMEOUT_SECONDS = 1800


def write_clicks(path: Path, user_count: int) -> None:
    rng = np.random.default_rng(0)
    users = rng.permutation(np.arange(user_count).repeat(EVENTS_PER_USER))
    popularity = 1 / (np.arange(ITEM_COUNT) + POPULARITY_RANK_OFFSET)
    ranks = rng.choice(ITEM_COUNT, len(users), p=popularity / popularity.sum())
    columns = {
        "user": users,
        "item": ranks - ranks % GENRE_COUNT + users % GENRE_COUNT,
        "timestamp": FIRST_TIMESTAMP + np.arange(len(users)),
    }
    pl.DataFrame(columns).write_csv(path)


def run_batch(installation: Installation, *arguments: object) -> struct_rusage:
    process = installation.start("batch", "--output", "lists.csv", *arguments)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, process.read_log()
    return usage


def main() -> None:
    user_count = int(sys.argv[1])
    with TemporaryDirectory() as directory, Installation(Path(directory)) as installation:
        write_clicks(Path(directory, "clicks.csv"), user_count)
        installation.run("import", "clicks.csv")
        Path(directory, "armlane.toml").write_text("[placement.similar]\narms = []\n")
        installation.serve("--arms", sys.argv[2], timeout=TRAINING_TIMEOUT_SECONDS).stop()
        one_user = run_batch(installation, "--users", installation.write_csv("users.csv", [[0]]))
        all_users = run_batch(installation)
    for name, usage in (("1 user", one_user), (f"{user_count:,} users", all_users)):
        print(f"{name}: {usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss >> 10} MiB")
    seconds = all_users.ru_utime + all_users.ru_stime - one_user.ru_utime - one_user.ru_stime
    print(f"{user_count / seconds:,.0f} users a second")


if __name__ == "__main__":
    main()
