"""The MovieLens catalogues, which have no header and are recognised by file name."""

import polars as pl

from armlane.importing.column_mapping import ColumnMapping
from armlane.importing.column_reader import select_column
from armlane.importing.options import ColumnRole

ML_100K_FILE_NAME = "u.item"
ML_1M_FILE_NAME = "movies.dat"

_FIRST_GENRE_INDEX = 5
_GENRES = (
    "unknown",
    "Action",
    "Adventure",
    "Animation",
    "Children's",
    "Comedy",
    "Crime",
    "Documentary",
    "Drama",
    "Fantasy",
    "Film-Noir",
    "Horror",
    "Musical",
    "Mystery",
    "Romance",
    "Sci-Fi",
    "Thriller",
    "War",
    "Western",
)

ENCODINGS = {ML_100K_FILE_NAME: "latin-1"}
COLUMN_MAPPINGS = {
    ML_100K_FILE_NAME: ColumnMapping(
        indices={ColumnRole.ITEM: 0, ColumnRole.TITLE: 1},
        column_count=_FIRST_GENRE_INDEX + len(_GENRES),
    ),
    ML_1M_FILE_NAME: ColumnMapping(
        indices={ColumnRole.ITEM: 0, ColumnRole.TITLE: 1, ColumnRole.CATEGORIES: 2},
        column_count=3,
    ),
}


def select_genres() -> pl.Expr:
    """Select the genres of the rows of u.item, which end in a 0 or 1 for each genre."""
    genres = [
        pl.when(select_column(index) == "1").then(pl.lit(genre))
        for index, genre in enumerate(_GENRES, start=_FIRST_GENRE_INDEX)
    ]
    return pl.concat_list(genres).list.drop_nulls()
