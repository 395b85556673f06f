import json
import logging
import sys

from armlane.runtime.logging_config import JsonFormatter


def format_entry(**attributes):
    record = logging.makeLogRecord({"name": "armlane", "levelname": "INFO", **attributes})
    return json.loads(JsonFormatter().format(record))


def test_json_entry_has_the_standard_and_extra_fields():
    entry = format_entry(msg="Epoch %d", args=(3,), created=0, process=7, fields={"epoch": 3})
    assert entry == {
        "time": "1970-01-01T00:00:00+00:00",
        "level": "INFO",
        "logger": "armlane",
        "process": 7,
        "message": "Epoch 3",
        "epoch": 3,
    }


def test_json_entry_has_the_traceback():
    try:
        raise KeyError("missing")
    except KeyError:
        entry = format_entry(exc_info=sys.exc_info())
    assert entry["exception"].endswith("KeyError: 'missing'")
