"""Real data sets, which cannot be redistributed and so are stored beside the checkout."""

from pathlib import Path

from tests.harness.requirements import require

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"


def get_shared_file(name):
    path = DATA_DIRECTORY / name
    require(path.is_file(), f"../shared/data/{name}")
    return path
