"""Recognising model files, and finding the description inside them.

ONNX and TFLite have no checksum, and their parsers trust what they read. Our files hold a *seal*
in their ordinary metadata: a marker, a CRC-32 of every other byte of the file, then the
description on one line. It is found and checked before any runtime sees the file.
"""

import os
import zlib
from pathlib import Path
from typing import Literal, NamedTuple

from csi_edge.errors import InputError, blaming
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.native_file import LARGEST_FILE_BYTES, MAGIC, NativeFile, read_native

Format = Literal["native", "onnx", "tflite"]

SUFFIXES: dict[Format, str] = {"native": ".csi", "onnx": ".onnx", "tflite": ".tflite"}
TAUGHT = "taught"  # in a description, in place of a network's name: csi-teach made the model
SEAL_KEY = "csi_edge.description"

_MARKER = b"csi-edge-crc32:"
_CRC_DIGITS = 8
_HEAD_BYTES = 32


class ModelFile(NamedTuple):
    format: Format
    description: ModelDescription
    content: bytes | NativeFile


def read_model(path: str | os.PathLike[str]) -> ModelFile:
    """Check a model file's checksum and version. This needs none of the optional runtimes."""
    path = Path(path)
    with blaming(path):
        kind = _format_of(_read_head(path))
        if kind is None:
            raise InputError("not a model file; csi-export writes .csi, .onnx and .tflite files")
        if kind == "native":
            file = read_native(path)
            return ModelFile(kind, ModelDescription.from_json(file.description), file)
        content = path.read_bytes()
        return ModelFile(kind, _open_seal(content), content)


def is_model(path: str | os.PathLike[str]) -> bool:
    """Whether the first bytes are those of a model file."""
    try:
        return _format_of(_read_head(Path(path))) is not None
    except InputError:
        return False


def float_twin(path: Path) -> Path:
    """Where an int8 export keeps the float model that it is checked against."""
    return path.with_suffix(f".float{path.suffix}")


def blank_seal(description: ModelDescription) -> str:
    """The metadata value that a writer stores under `SEAL_KEY`, for `close_seal` to fill in."""
    return f"{_MARKER.decode()}{'0' * _CRC_DIGITS}{description.to_json()}\n"


def close_seal(content: bytes) -> bytes:
    start, end = _find_crc(content)
    return content[:start] + _crc_around(content, start, end) + content[end:]


def _open_seal(content: bytes) -> ModelDescription:
    start, end = _find_crc(content)
    if content[start:end] != _crc_around(content, start, end):
        raise InputError("the checksum does not match: the file was cut or altered")
    return ModelDescription.from_json(content[end : content.find(b"\n", end)])


def _find_crc(content: bytes) -> tuple[int, int]:
    # The first marker is the seal's own: a label that imitates it comes later.
    marker = content.find(_MARKER)
    if marker < 0:
        raise InputError("holds no input description: it was cut, or csi-export did not write it")
    start = marker + len(_MARKER)
    return start, start + _CRC_DIGITS


def _crc_around(content: bytes, start: int, end: int) -> bytes:
    view = memoryview(content)
    return b"%08x" % zlib.crc32(view[end:], zlib.crc32(view[:start]))


def _read_head(path: Path) -> bytes:
    if path.is_dir():
        raise InputError("is a folder; name a model file, as written by csi-export")
    if not path.is_file():
        raise InputError("not a regular file" if path.exists() else "no such file")
    if not 0 < (size := path.stat().st_size) <= LARGEST_FILE_BYTES:
        raise InputError("is over 1 GiB, too large for a model" if size else "the file is empty")
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _format_of(head: bytes) -> Format | None:
    if head.startswith(MAGIC):
        return "native"
    if head[4:8] == b"TFL3":
        return "tflite"
    # A ModelProto opens with its IR version (field 1), then its producer (2) or its graph (7).
    if head[:1] == b"\x08" and head[2:3] in (b"\x12", b"\x3a"):
        return "onnx"
    return None
