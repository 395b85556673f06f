"""Generated ratings of any size, with genre preferences and long-tailed popularity."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from pyarrow import csv

from armlane.common.array_types import IntArray
from armlane.schemas import ItemEdit

ROW_COUNTS = {"100K": 100_000, "1M": 1_000_000, "10M": 10_000_000}
ROWS_PER_USER = 10
ROWS_PER_ITEM = 100
GENRE_COUNT = 40
GENRES_PER_USER = 2
PREFERRED_GENRE_FRACTION = 0.7
POPULARITY_RANK_OFFSET = 20
"""The probability of an item is proportional to 1 / (rank + this offset)."""
FIRST_TIMESTAMP = 1_700_000_000
SECONDS_PER_DAY = 86_400
DAY_COUNT = 3
SESSION_SECONDS = 900
VOCABULARY_SIZE = 5000
WORDS_PER_TITLE = 3


def write_ratings(path: Path, row_count: int) -> None:
    """Write a CSV file of users, items, ratings and timestamps. Every call writes the same rows."""
    rng = np.random.default_rng(0)
    user_count = row_count // ROWS_PER_USER
    item_count = row_count // ROWS_PER_ITEM
    users = _draw_users(user_count, row_count, rng)

    popularity = 1 / (np.arange(item_count) + POPULARITY_RANK_OFFSET)
    ranks = rng.choice(item_count, row_count, p=popularity / popularity.sum())
    genres_by_user = rng.integers(GENRE_COUNT, size=(user_count, GENRES_PER_USER))
    preferred_genres = genres_by_user[users, rng.integers(GENRES_PER_USER, size=row_count)]
    is_preferred = rng.random(row_count) < PREFERRED_GENRE_FRACTION
    # An item's genre is its id modulo GENRE_COUNT, so this item has a similar rank.
    preferred_items = ranks - ranks % GENRE_COUNT + preferred_genres
    items = np.where(is_preferred, preferred_items, ranks) % item_count

    ratings = rng.normal(3.2 + 0.8 * is_preferred, 1).round().clip(1, 5).astype(int)
    days = rng.integers(DAY_COUNT, size=row_count)
    seconds = rng.integers(SESSION_SECONDS, size=row_count)
    timestamps = FIRST_TIMESTAMP + SECONDS_PER_DAY * days + seconds
    columns = {"user": users, "item": items, "rating": ratings, "timestamp": timestamps}
    csv.write_csv(pa.table(columns), path)


def generate_item_details(item_ids: list[str]) -> list[ItemEdit]:
    """Return a random title and a category for each item. A numeric id gets its own genre."""
    rng = np.random.default_rng(0)
    titles = rng.zipf(1.3, (len(item_ids), WORDS_PER_TITLE)) % VOCABULARY_SIZE
    details = []
    for item_id, words in zip(item_ids, titles.tolist(), strict=True):
        genre = (int(item_id) if item_id.isdecimal() else words[0]) % GENRE_COUNT
        title = " ".join(f"w{word}" for word in words)
        details.append(ItemEdit(item_id=item_id, title=title, categories=[f"genre-{genre}"]))
    return details


def _draw_users(user_count: int, row_count: int, rng: Generator) -> IntArray:
    """Return the user of each row. Activity is log-normal, and every user has a row."""
    activity = rng.lognormal(0, 1.1, user_count)
    repeat_users = rng.choice(user_count, row_count - user_count, p=activity / activity.sum())
    return rng.permutation(np.append(np.arange(user_count), repeat_users))
