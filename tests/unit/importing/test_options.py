import pytest

from armlane.errors import InputError
from armlane.importing.options import ImportOptions


@pytest.mark.parametrize("hit_threshold", [float("nan"), float("inf")])
def test_non_finite_hit_threshold_is_refused(hit_threshold):
    with pytest.raises(InputError, match=f"--hit-threshold is {hit_threshold}"):
        ImportOptions(hit_threshold=hit_threshold)


@pytest.mark.parametrize("encoding", ["ansi-ish", "hex", "rot13"])
def test_name_of_no_text_encoding_is_refused(encoding):
    with pytest.raises(InputError, match=f"--encoding is '{encoding}'"):
        ImportOptions(encoding=encoding)
