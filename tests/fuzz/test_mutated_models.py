"""Damage under a valid checksum gives a sound model file or an InputError."""

import json
from contextlib import suppress
from functools import reduce
from operator import getitem

import numpy as np

from csi_edge import InputError
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import InputSpec, MeterSettings, Segmentation, SignalProfile
from csi_edge.runtime.container import _open_seal, blank_seal, close_seal
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.native_file import NativeFile, Stage, _parse, write_native_file
from tests.fuzz.mutations import INPUTS, mutations

MOTIONS = Segmentation(0.5, 2, {"a": (1, 4)}, (0.0, 0.5))
SCENE = SignalProfile(MeterSettings((1, 2), 1, 2, 1), 0.1, ((0.0, 0.0),), 3.0, MOTIONS)
SPEC = InputSpec(("a", "b"), ("0",), 8, 4, 10.0, FeatureSettings((1, 2)), scene=SCENE)
ABOUT = ModelDescription("mspoolnet", "int8", SPEC)
ODD_VALUES = [None, True, -1, 0, 0.5, 10**400, float("nan"), "", "x", [], [[]], [-1], {}, {"": 0}]


def test_the_seal_of_onnx_and_tflite_files():
    accepted = 0
    for content in mutations(b"\x08\x08\x12" + blank_seal(ABOUT).encode()):
        with suppress(InputError):
            description = _open_seal(close_seal(content))
            assert max(description.spec.features.columns) < description.spec.subcarriers
            accepted += 1
    assert 0 < accepted < INPUTS


def test_the_body_of_a_native_file(tmp_path):
    arrays = {"weight": np.ones((2, 2), np.int8), "bias": np.ones(2, np.float32)}
    file = NativeFile("about", "int8", [Stage("head", {"classes": 2}, arrays)])
    write_native_file(tmp_path / "model.csi", file)
    accepted = 0
    for body in mutations((tmp_path / "model.csi").read_bytes()[16:]):
        with suppress(InputError):
            assert _parse(body).precision in ("int8", "float32")
            accepted += 1
    assert 0 < accepted < INPUTS


def places(value, above=()):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield (*above, key)
        yield from places(value[key], (*above, key))


def test_every_field_of_a_description_with_every_odd_value():
    for *above, key in places(json.loads(ABOUT.to_json())):
        for value in ODD_VALUES:
            document = json.loads(ABOUT.to_json())
            reduce(getitem, above, document)[key] = value
            with suppress(InputError):
                description = ModelDescription.from_json(json.dumps(document))
                assert ModelDescription.from_json(description.to_json()) == description
