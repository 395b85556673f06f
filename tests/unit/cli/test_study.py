from pathlib import Path

import pytest

from armlane.errors import InputError


@pytest.mark.parametrize("name", ["report.html", "results.csv"])
def test_existing_study_is_not_overwritten(run_command, write_table, name):
    Path("study").mkdir()
    Path("study", name).touch()

    with pytest.raises(InputError, match="--out is study, which already contains a study"):
        run_command("study", write_table([("1", "a")]))


def test_invalid_bandit_fails_before_anything_is_written(run_command, write_table):
    with pytest.raises(InputError, match="bandit"):
        run_command("study", write_table([("1", "a")]), "--bandits", "oracle")

    assert not Path("study").exists()
