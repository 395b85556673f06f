import numpy as np
import orjson
import polars as pl

from armlane.importing.interactions import InteractionFile, grade_events
from armlane.importing.options import ImportOptions
from armlane.importing.user_partitions import UserPartitions, pack_histories


def test_each_user_is_whole_in_one_of_the_ascending_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr("armlane.importing.user_partitions.ROWS_PER_PARTITION", 200)
    user_ids = np.random.default_rng(0).zipf(1.5, 900).astype(str)
    rows = pl.DataFrame({"user_id": user_ids}).with_row_index()

    partitions = list(UserPartitions(rows.iter_slices(70), tmp_path))

    assert len(partitions) > 2
    assert pl.concat(partitions).sort("index").equals(rows)
    partition_users = [user for each in partitions for user in sorted(set(each["user_id"]))]
    assert partition_users == sorted(set(user_ids))


def test_only_purchases_are_kept_when_repeated(write_file):
    path = write_file("user,item,event\n" + "ada,a,view\nada,b,purchase\n" * 2)
    [frame] = InteractionFile(path, ImportOptions()).read_frames()

    [history] = pack_histories(grade_events(frame, None))

    assert orjson.loads(history.events)["item_id"] == ["a", "b", "b"]
