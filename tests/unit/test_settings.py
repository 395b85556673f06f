import pickle
import re
import stat
import tomllib
from pathlib import Path

import pytest

from armlane.arms.registry import BUILT_IN_ALGORITHMS
from armlane.errors import InputError
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.settings import Settings, load_settings

EXAMPLE_PATH = Path(__file__).parents[2] / "armlane.example.toml"
SETTINGS_WITHOUT_DEFAULTS = [
    "database_url",
    "redis_url",
    "models_url",
    "api_key",
    "admin_key",
    "spare_api_key",
    "spare_admin_key",
]


def write_config(text):
    Path("armlane.toml").write_text(text)


def test_option_overrides_variable(monkeypatch):
    monkeypatch.setenv("ARMLANE_CASE", "2")
    assert load_settings(case=3).case == 3


def test_option_of_none_is_ignored(monkeypatch):
    monkeypatch.setenv("ARMLANE_CASE", "2")
    assert load_settings(case=None).case == 2


def test_variable_overrides_file(monkeypatch):
    write_config("port = 1")
    monkeypatch.setenv("ARMLANE_PORT", "2")
    assert load_settings().port == 2


def test_file_overrides_only_the_preset_values_that_it_names():
    write_config('preset = "thesis"\narms = ["mf"]')
    settings = load_settings()
    assert settings.arms == ["mf"]
    assert settings.promotion == "best_rate"


def test_nested_variable_keeps_the_rest_of_the_preset_table(monkeypatch):
    monkeypatch.setenv("ARMLANE_ARM__MF__FACTORS", "8")
    arm = load_settings(preset="paper").routing.get_competing_specs()["mf"].build_arm()
    assert arm.factors == 8
    assert arm.regularisation == 0.1


def test_list_variable_is_split_at_commas(monkeypatch):
    monkeypatch.setenv("ARMLANE_ARMS", "mf, popularity")
    assert load_settings().arms == ["mf", "popularity"]


def test_config_variable_selects_the_file(monkeypatch):
    Path("other.toml").write_text("port = 3")
    monkeypatch.setenv("ARMLANE_CONFIG", "other.toml")
    assert load_settings().port == 3


def test_missing_file_is_rejected():
    with pytest.raises(InputError, match=r"no settings file at missing\.toml"):
        load_settings(Path("missing.toml"))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("traffic_fraction = 1.5", "traffic_fraction"),
        ("traffic_fraction = nan", "traffic_fraction"),
        ("case = 5", "case"),
        ('bandit = "best"', "thompson"),
        ('arms = ["svd"]', "unknown arm 'svd'"),
        ('arms = ["mf", "mf"]', "listed twice"),
        ("arms = []", "arms"),
        ('arm.remote.url = "http://ada:sesame@127.0.0.1"', "password"),
        ('arm.holdout.algorithm = "mf"', "reserved"),
        ('arm.Wide.algorithm = "mf"', "arm name 'Wide' is invalid"),
        ('cors_origins = ["*"]', "scheme and host"),
        ('arm.ensemble.of = ["mf", "svd"]', "unknown arm 'svd'"),
        ('arm.ensemble.of = ["mf", "ensemble"]', "arm.ensemble.of: member 'ensemble'"),
        ('arm.ensemble.of = ["mf", "remote"]', "arm.ensemble.of: member 'remote'"),
        ("arm.ensemble.weights = [1]", "weights"),
        ('placement.home.arms = ["mf", "mf"]', "placement.home.arms: 'mf' is listed twice"),
        ("placement.default.case = 1", "placement.default: the default placement takes"),
        ("placement.Home.case = 1", "placement.Home"),
        ('segment_by = ["a=b"]', "segment_by"),
        ("prot = 80", "prot: Unknown field"),
        ("arm.mf.factors = 0", "arm.mf.factors"),
        ("bandits.thompson.flor = 0", "bandits.thompson.flor"),
        ('preset = "best"', "thesis"),
        ("case =", "not valid TOML"),
    ],
)
def test_error_names_the_invalid_setting(text, expected_message):
    write_config(text)
    with pytest.raises(InputError, match=re.escape(expected_message)):
        load_settings()


def test_misspelt_variable_is_rejected(monkeypatch):
    monkeypatch.setenv("ARMLANE_DATABSE_URL", "postgresql://127.0.0.1/shop")
    with pytest.raises(InputError, match="did you mean ARMLANE_DATABASE_URL"):
        load_settings()


def test_unrelated_variable_is_ignored(monkeypatch):
    monkeypatch.setenv("ARMLANE_SERVICE_PORT_HTTP", "80")
    assert load_settings() == Settings()


def test_error_does_not_repeat_an_invalid_key():
    with pytest.raises(InputError, match="api_key") as error:
        load_settings(api_key="open sesame")
    assert "sesame" not in str(error.value)


def test_origins_are_normalised():
    assert Settings(cors_origins=["https://Shop.example/"]).cors_origins == ["https://shop.example"]


def test_routing_has_only_the_routing_settings():
    routing = load_settings(case=2, port=1, api_key="secret").routing
    assert routing == RoutingConfig(case=2)
    assert routing.model_fields_set == {"case"}


def test_loaded_settings_can_be_sent_to_a_child_process():
    settings = load_settings(preset="paper")
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_data_directory_is_private(tmp_path):
    Settings(data_dir=tmp_path / "data").create_data_directory()
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o700


def test_example_file_shows_every_setting_at_its_default():
    uncommented_text = re.sub(r"(?m)^#(?=\S)", "", EXAMPLE_PATH.read_text("utf-8"))
    example = tomllib.loads(uncommented_text)

    expected = Settings().model_dump(mode="json")
    for name in SETTINGS_WITHOUT_DEFAULTS:
        expected[name] = example[name]
    expected["placement"] = {"similar": {"arms": Settings().resolve_placements()["similar"].arms}}
    required_settings = {"remote": {"url": example["arm"]["remote"]["url"]}}
    for name, arm_class in BUILT_IN_ALGORITHMS.items():
        if arm_class.model_fields:
            arm = arm_class(**required_settings.get(name, {}))
            expected["arm"][name] = arm.model_dump(mode="json")
    assert example == expected


def test_port_variable_of_kubernetes_service_is_ignored(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMLANE_PORT", "tcp://10.0.0.11:80")
    monkeypatch.setenv("ARMLANE_PORT_80_TCP_PORT", "80")
    monkeypatch.setenv("ARMLANE_SERVICE_HOST", "10.0.0.11")
    (tmp_path / "armlane.toml").write_text("port = 9000")
    assert load_settings().port == 9000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_can_start_with_byte_order_mark(tmp_path, encoding):
    (tmp_path / "armlane.toml").write_text('public_properties = ["größe"]', encoding)
    assert load_settings().public_properties == ["größe"]
