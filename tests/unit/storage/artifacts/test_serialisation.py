import json
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

from armlane.errors import InputError
from armlane.storage.artifacts.serialisation import (
    CorruptArtifactError,
    is_valid_artifact,
    read_artifact,
    write_artifact,
)


@dataclass(frozen=True)
class Untyped:
    value: object


@dataclass(frozen=True)
class Layer:
    width: int


@dataclass(frozen=True)
class Dropout:
    width: int


class Shape(NamedTuple):
    row_count: int
    layer: Layer


type Tree = Layer | list[Tree]


@dataclass(frozen=True)
class Network:
    optional: Layer | None = None
    union: Layer | Dropout | None = None
    layers: tuple[Layer, ...] = ()
    by_name: dict[str, list[Layer]] = field(default_factory=dict)
    shape: Shape | None = None
    tree: Tree | None = None


@dataclass
class Derived:
    scale: ClassVar[int] = 2
    size: int
    scaled_size: int = field(init=False)

    def __post_init__(self):
        self.scaled_size = self.size * self.scale


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "artifact"


def round_trip(value, directory):
    write_artifact(value, directory)
    return read_artifact(directory, type(value))


def set_format(directory, format_number):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": format_number}))


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        "é",
        (3, 4),
        (),
        [1.5, "a", None],
        [(1, "a"), [2, (3,)]],
        {"a": (1, 2)},
        {1: "a", (2, 3): "b"},
        {"fields": {"tuple": [1]}},
        [float("inf"), float("nan")],
        np.float32(0.1),
        np.float64("-inf"),
        np.int16(7),
        np.True_,
    ],
    ids=repr,
)
def test_plain_value_loads_with_its_types(value, directory):
    assert repr(round_trip(Untyped(value), directory).value) == repr(value)


@pytest.mark.parametrize(
    "network",
    [
        Network(),
        Network(optional=Layer(1)),
        Network(union=Dropout(2)),
        Network(layers=(Layer(1), Layer(2))),
        Network(by_name={"encoder": [Layer(3)]}),
        Network(shape=Shape(4, Layer(5))),
        Network(tree=[Layer(1), [Layer(2)]]),
    ],
)
def test_nested_records_load_with_their_types(network, directory):
    assert repr(round_trip(network, directory)) == repr(network)


def test_fields_outside_the_constructor_are_recomputed(directory):
    assert round_trip(Derived(size=3), directory).scaled_size == 6


def test_arrays_in_collections_load_read_only(directory):
    original = Untyped({"../weights": [np.arange(3, dtype=np.int16)]})
    [array] = round_trip(original, directory).value["../weights"]
    assert array.tolist() == [0, 1, 2]
    assert array.dtype == np.int16
    assert not array.flags.writeable


def test_class_names_are_not_stored(directory):
    write_artifact(Network(union=Dropout(2), layers=(Layer(1),)), directory)
    text = (directory / "value.json").read_text()
    assert not any(name in text for name in ("Network", "Dropout", "Layer"))


def test_record_missing_from_its_annotation_is_rejected_on_save(directory):
    with pytest.raises(TypeError, match=r"value\.value has type Layer"):
        write_artifact(Untyped(Layer(1)), directory)


def test_unsupported_type_is_rejected_with_its_path(directory):
    with pytest.raises(TypeError, match=r"value\.value\.1 has type set"):
        write_artifact(Untyped([0, {1}]), directory)


def test_object_array_is_not_pickled(directory):
    with pytest.raises(ValueError, match="allow_pickle"):
        write_artifact(Untyped(np.array([object()])), directory)


@pytest.mark.parametrize("size", [0, 60, 140])
def test_truncated_file_is_corrupt(size, directory):
    write_artifact(Untyped(np.arange(100)), directory)
    path = directory / "value.value.npy"
    path.write_bytes(path.read_bytes()[:size])
    assert not is_valid_artifact(directory)
    with pytest.raises(CorruptArtifactError, match=f"has {size} bytes"):
        read_artifact(directory, Untyped)


def test_missing_directory_is_corrupt(directory):
    with pytest.raises(CorruptArtifactError):
        read_artifact(directory, Untyped)


def test_artifact_without_a_required_field_is_corrupt(directory):
    write_artifact(Layer(1), directory)
    with pytest.raises(CorruptArtifactError):
        read_artifact(directory, Untyped)


def test_older_format_is_corrupt(directory):
    write_artifact(Layer(1), directory)
    set_format(directory, 3)
    assert not is_valid_artifact(directory)
    with pytest.raises(CorruptArtifactError, match="format=3"):
        read_artifact(directory, Layer)


def test_newer_format_is_refused(directory):
    write_artifact(Layer(1), directory)
    set_format(directory, 99)
    with pytest.raises(InputError, match="newer release"):
        read_artifact(directory, Layer)
