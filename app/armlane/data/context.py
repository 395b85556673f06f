"""A request's context, encoded as a query string such as `device=mobile&history=1-4`."""

import hashlib
import re
from collections.abc import Collection, Mapping
from urllib.parse import quote_plus, unquote_plus, urlencode

import numpy as np

from armlane.common.array_types import IntArray

CONTEXT_KEY_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"
HISTORY_KEY = "history"
"""The key that the service adds: the user's number of items with feedback at the last training."""
ALL_KEYS = "*"
"""In a list of context keys, selects the whole context."""
MAX_SEGMENT_VALUE_LENGTH = 64
"""In encoded characters. It keeps a segment within the size of an index key in PostgreSQL."""

_DIGEST_BYTES = 8
_HISTORY_BUCKET_STARTS = np.array([1, 5, 20])
_HISTORY_FEATURES = [f"{HISTORY_KEY}={bucket}" for bucket in ("0", "1-4", "5-19", "20-")]


def encode_context(context: Mapping[str, str | None]) -> str:
    """Return the canonical form: sorted by key, in lower case, and without empty values."""
    return urlencode(sorted((key, value.lower()) for key, value in context.items() if value))


def bucket_history_lengths(history_lengths: IntArray) -> list[str]:
    """Return the `history` feature, such as `history=1-4`, for each length."""
    buckets = _HISTORY_BUCKET_STARTS.searchsorted(history_lengths, side="right")
    return [_HISTORY_FEATURES[bucket] for bucket in buckets.tolist()]


def split_features(context: str) -> list[str]:
    """Return the `key=value` pairs of an encoded context."""
    return context.split("&") if context else []


def format_context(context: str) -> str:
    """Return an encoded context as text for display."""
    return ", ".join(unquote_plus(feature) for feature in split_features(context))


def get_segment(context: str, keys: Collection[str]) -> str:
    """Return the encoded context restricted to `keys`, with long values abbreviated."""
    if not keys:
        return ""
    features = split_features(context)
    if ALL_KEYS not in keys:
        features = [feature for feature in features if feature.partition("=")[0] in keys]
    return "&".join(map(_abbreviate_feature, features))


def _abbreviate_feature(feature: str) -> str:
    """Replace the end of a long value with a digest of the whole value."""
    key, _, value = feature.partition("=")
    if len(value) <= MAX_SEGMENT_VALUE_LENGTH:
        return feature
    digest = hashlib.blake2b(value.encode(), digest_size=_DIGEST_BYTES).hexdigest()
    prefix = value[: MAX_SEGMENT_VALUE_LENGTH - len(digest) - 1]
    whole_characters = unquote_plus(re.sub(r"%.?$", "", prefix), errors="ignore")
    return f"{key}={quote_plus(whole_characters)}~{digest}"
