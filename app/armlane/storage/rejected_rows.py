"""Erases users from the files of rejected rows that imports leave in the data directory."""

import re
from collections.abc import Iterable
from pathlib import Path


def delete_rejected_rows(data_directory: Path, user_ids: Iterable[str]) -> None:
    """Delete the files that mention any of `user_ids`. Repeating the import recreates them.

    A row that could not be parsed can have the id anywhere, so all of its text is searched.
    """
    quoted_ids = (user_id.replace('"', '""') for user_id in user_ids)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, quoted_ids))})(?!\w)")
    for path in (data_directory / "rejected").glob("*.csv"):
        with path.open(encoding="utf-8", errors="replace") as lines:
            has_user = any(map(pattern.search, lines))
        if has_user:
            path.unlink(missing_ok=True)
