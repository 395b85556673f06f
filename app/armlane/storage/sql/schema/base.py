"""What all table definitions share."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

type ColumnType = TypeEngine[Any] | type[TypeEngine[Any]]

metadata = sa.MetaData()


def define_key(name: str, column_type: ColumnType) -> sa.Column[Any]:
    return sa.Column(name, column_type, primary_key=True, autoincrement=False)


def define_required(name: str, column_type: ColumnType, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, column_type, nullable=False, **options)


counters = sa.Table(
    "counters",
    metadata,
    define_key("name", sa.Text),
    define_required("value", sa.BigInteger),
)
