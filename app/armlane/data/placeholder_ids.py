"""The strings that programs produce from a missing id. As ids, they would pool many users."""

PLACEHOLDER_IDS = frozenset(
    {"undefined", "null", "NULL", "None", "NaN", "(null)", "<nil>", "<null>", "[object Object]"}
)


def is_placeholder_id(text: str) -> bool:
    return text in PLACEHOLDER_IDS or text.isspace()


def reject_placeholder_id(text: str) -> str:
    """Return `text`, or raise ValueError if it is blank or a placeholder."""
    if is_placeholder_id(text):
        raise ValueError(
            f"{text!r} is a placeholder, usually from an unset variable; expected a real id"
        )
    return text
