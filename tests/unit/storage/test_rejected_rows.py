import pytest

from armlane.storage.rejected_rows import delete_rejected_rows


@pytest.mark.parametrize(
    ("row", "user_id", "is_deleted"),
    [
        ("2,bad time,ada,lamp", "ada", True),
        ('2,bad JSON,"{""user"": ""ada"""', "ada", True),
        ('2,bad time,"o""brien+1",lamp', 'o"brien+1', True),
        ("2,bad time,adam,lamp", "ada", False),
    ],
)
def test_file_is_deleted_only_if_it_mentions_the_user(tmp_path, row, user_id, is_deleted):
    path = tmp_path / "rejected" / "orders.csv.csv"
    path.parent.mkdir()
    path.write_text(f"line,reason,user,item\n{row}\n")
    delete_rejected_rows(tmp_path, ["visitor", user_id])
    assert path.exists() != is_deleted
