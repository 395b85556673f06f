from armlane.arms.spec import ArmSpec, list_in_fit_order
from tests.harness.arms import make_spec


def test_build_arm_applies_the_settings():
    assert ArmSpec(algorithm="mf", settings={"factors": 8}).build_arm().factors == 8


def test_specs_are_the_same_key_only_if_their_settings_are_equal():
    assert len({make_spec("mf"), make_spec("mf"), make_spec("mf", factors=8)}) == 2


def test_json_holds_the_algorithm_settings_and_members():
    member = {"algorithm": "popularity", "settings": {}, "members": []}
    document = {"algorithm": "ensemble", "settings": {"of": ["a", "b"]}, "members": [member] * 2}
    assert ArmSpec.model_validate(document).model_dump(mode="json") == document


def test_fit_order_lists_each_member_once_and_before_its_composite():
    specs = [make_spec("ensemble", of=["user_knn", "mf"]), make_spec("mf"), make_spec("ease")]
    algorithms = [spec.algorithm for spec in list_in_fit_order(specs)]
    assert algorithms == ["user_knn", "mf", "ensemble", "ease"]
