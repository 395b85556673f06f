"""Polling, for state that another process changes."""

import time

POLL_INTERVAL_SECONDS = 0.05


def wait_until(condition, timeout=30, ignored_errors=()):
    """Call `condition` until it returns a truthy value, and return that value.

    An exception of a type in `ignored_errors` counts as a falsy value. `timeout` is in seconds.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            outcome = condition()
        except tuple(ignored_errors) as error:
            outcome = error
        else:
            if outcome:
                return outcome
        if time.monotonic() > deadline:
            raise TimeoutError(f"condition not met in {timeout} s; last outcome: {outcome!r}")
        time.sleep(POLL_INTERVAL_SECONDS)
