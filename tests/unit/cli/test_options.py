from pathlib import Path

import pytest

from armlane.cli.options import (
    BehaviourOptions,
    FileOptions,
    ServerOptions,
    StorageOptions,
    resolve_settings,
)
from armlane.errors import InputError
from armlane.importing.options import ColumnRole


def test_only_given_options_override_the_settings_file(tmp_path):
    config_path = tmp_path / "shop.toml"
    config_path.write_text('port = 9000\nprocesses = 3\ndata_dir = "shop"\n')

    settings = resolve_settings(StorageOptions(config=config_path), ServerOptions(port=9001))

    assert (settings.port, settings.processes, settings.data_dir) == (9001, 3, Path("shop"))


def test_import_options_hold_only_the_given_columns():
    options = FileOptions(item_column="sku").to_import_options(title_column="Titel")

    assert options.columns == {ColumnRole.ITEM: "sku", ColumnRole.TITLE: "Titel"}


def test_invalid_behaviour_names_the_option_and_its_value():
    with pytest.raises(InputError, match="--click: Input should be greater than 0; received -1"):
        BehaviourOptions(click=-1).to_behaviour()
