"""Logging to standard error, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime
from typing import NamedTuple, override

_PROJECT_LOGGERS = ("armlane", "armlane_worker")


class LoggingConfig(NamedTuple):
    level: int
    is_json: bool


class JsonFormatter(logging.Formatter):
    """Adds to each entry the items of `extra={"fields": {...}}`."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure_logging(level: int = logging.INFO, *, is_json: bool = False) -> None:
    """`level` applies to Armlane's loggers. Libraries log warnings and errors only."""
    text_formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if is_json else text_formatter)
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _PROJECT_LOGGERS:
        logging.getLogger(name).setLevel(level)


def get_logging_config() -> LoggingConfig:
    """Return what `configure_logging` was last called with, for a child process to repeat."""
    is_json = any(isinstance(each.formatter, JsonFormatter) for each in logging.root.handlers)
    return LoggingConfig(level=logging.getLogger("armlane").level, is_json=is_json)
