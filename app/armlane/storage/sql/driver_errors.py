"""Sorts the drivers' errors by their remedy: a retry, a different record, or neither.

The DB-API classes cannot decide this. psycopg raises OperationalError for an oversized index row
and InternalError for a read-only server, and sqlite3 raises OperationalError for a syntax error.
"""

import sqlite3

import psycopg
import sqlalchemy as sa

from armlane.errors import ArmlaneError, UnavailableError, UnstorableError

# Prefixes of https://www.postgresql.org/docs/current/errcodes-appendix.html
_UNAVAILABLE_SQLSTATES = (
    "08",  # connection exception
    "25006",  # read-only transaction
    "25P03",  # idle-in-transaction timeout
    "25P04",  # transaction timeout
    "28",  # invalid authorisation
    "3D",  # missing database
    "40",  # deadlock or serialisation failure
    "42501",  # insufficient privilege
    "53",  # insufficient disk, memory or connections
    "55",  # lock not available, or object in use
    "57",  # cancellation or shutdown
    "58",  # I/O error
    "72",  # snapshot too old
    "F0",  # configuration file error
    "XX",  # internal error or corruption
)
_UNSTORABLE_SQLSTATES = (
    "22",  # data exception
    "23",  # constraint violation
    "54",  # program limit, such as the size of an index row
)
_UNAVAILABLE_SQLITE_CODES = {
    sqlite3.SQLITE_ABORT,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_INTERRUPT,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOLFS,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_SCHEMA,
}
_SQLITE_PRIMARY_CODE_MASK = 0xFF

DRIVER_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError, UnicodeEncodeError, OverflowError)
"""The drivers raise the last two for a lone surrogate and for an integer over 64 bits."""


def translate_error(error: Exception) -> ArmlaneError | None:
    """Return the equivalent of one of DRIVER_ERRORS, or None if it indicates a bug."""
    cause = _get_cause(error)
    is_disconnected = isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated
    if is_disconnected or _is_unavailable(cause):
        return UnavailableError(f"The database is unavailable: {describe_error(error)}")
    if _is_unstorable(cause):
        return UnstorableError(f"The database refuses a value: {describe_error(error)}")
    return None


def describe_error(error: Exception) -> str:
    """Return the first line of the driver's message, which omits the statement."""
    return str(_get_cause(error)).partition("\n")[0]


def _get_cause(error: Exception) -> BaseException | None:
    return error.orig if isinstance(error, sa.exc.DBAPIError) else error


def _is_unavailable(error: BaseException | None) -> bool:
    match error:
        case psycopg.Error(sqlstate=str(sqlstate)):
            return sqlstate.startswith(_UNAVAILABLE_SQLSTATES)
        case sqlite3.Error(sqlite_errorcode=code):
            return code & _SQLITE_PRIMARY_CODE_MASK in _UNAVAILABLE_SQLITE_CODES
        case _:
            return isinstance(error, psycopg.OperationalError | sa.exc.TimeoutError)


def _is_unstorable(error: BaseException | None) -> bool:
    match error:
        case psycopg.Error(sqlstate=str(sqlstate)):
            return sqlstate.startswith(_UNSTORABLE_SQLSTATES)
        case psycopg.DataError() | sqlite3.DataError() | sqlite3.IntegrityError():
            return True
        case _:
            return isinstance(error, UnicodeEncodeError | OverflowError)
