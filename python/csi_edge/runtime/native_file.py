"""The `.csi` file: a list of typed stages with their weights.

bytes 0-7    magic
bytes 8-11   format version, uint32, little-endian
bytes 12-15  CRC-32 of the rest
the rest     safetensors: "STAGE/NAME" for each array, and "manifest", UTF-8 JSON as uint8

Version 2 adds the general stages, int32 arrays and the manifest's `layers`. It retires two stages,
which `retired_stages` translates.
"""

import json
import struct
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from csi_edge.atomic import write_atomically
from csi_edge.errors import InputError, blaming
from csi_edge.schema import check_version, from_json

MAGIC = b"\x89CSIEDGE"
FORMAT_VERSION = 2
LARGEST_FILE_BYTES = 1 << 30
_HEADER = struct.Struct("<8sII")

Precision = Literal["int8", "float32"]


class Stage(NamedTuple):
    """`csrc/engine/stages/TYPE.cpp` names the numbers and arrays that each type takes."""

    type: str
    numbers: dict[str, float]
    arrays: dict[str, NDArray[Any]]


class NativeFile(NamedTuple):
    description: str
    precision: Precision
    stages: list[Stage]
    layers: tuple[str, ...] = ()  # the PyTorch module that each stage belongs to, as far as known


@dataclass(frozen=True)
class _Manifest:
    description: str
    precision: Precision
    stages: list[tuple[str, dict[str, float]]]
    layers: tuple[str, ...] = ()


def write_native_file(path: Path, file: NativeFile) -> None:
    write_atomically(path, to_bytes(file))


def to_bytes(file: NativeFile) -> bytes:
    tensors = {
        f"{index}/{name}": np.ascontiguousarray(array)
        for index, stage in enumerate(file.stages)
        for name, array in stage.arrays.items()
    }
    stages = [stage[:2] for stage in file.stages]
    manifest = asdict(_Manifest(file.description, file.precision, stages, file.layers))
    tensors["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    body = safetensors.numpy.save(tensors)
    return _HEADER.pack(MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body


def read_native(path: Path) -> NativeFile:
    with blaming(path), path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(MAGIC):
            raise InputError("not a csi-edge model file")
        _, version, checksum = _HEADER.unpack(header)
        check_version("the model file", version, FORMAT_VERSION)
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise InputError("a model file is at most 1 GiB")
        body = file.read()
        if zlib.crc32(body) != checksum:
            raise InputError("the model file is cut short or altered (its checksum differs)")
        return _parse(body)


def _parse(body: bytes) -> NativeFile:
    try:
        tensors = safetensors.numpy.load(body)
        document = json.loads(tensors.pop("manifest").tobytes())
    except (safetensors.SafetensorError, KeyError, ValueError, RecursionError) as error:
        raise InputError(f"the model file is malformed: {error}") from error
    manifest = from_json(_Manifest, document, "the manifest")
    stages = {str(i): Stage(*entry, arrays={}) for i, entry in enumerate(manifest.stages)}
    for key, array in tensors.items():
        index, _, name = key.partition("/")
        if index not in stages:
            raise InputError(f"the array {key!r} belongs to no stage")
        stages[index].arrays[name] = array
    return NativeFile(manifest.description, manifest.precision, [*stages.values()], manifest.layers)
