"""Programs and data sets that a test needs and that a machine may lack."""

import os

import pytest


def require(resource, description):
    """Return `resource` if it is truthy. Otherwise skip the test, or fail it if CI is set."""
    if resource:
        return resource
    message = f"requires {description}"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)
