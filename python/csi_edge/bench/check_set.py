"""Held-out windows with PyTorch's logits, which travel with an export to check it on a device."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from csi_edge.atomic import write_atomically
from csi_edge.bench.parity import Logits
from csi_edge.errors import InputError
from csi_edge.runtime import Model
from csi_edge.schema import check_version

FILE_NAME = "check.safetensors"
FORMAT_VERSION = 2
MAX_WINDOWS = 128
MAX_BYTES = 16 << 20


class CheckSet(NamedTuple):
    windows: NDArray[Any]  # raw
    labels: NDArray[np.int64]  # from version 2, UNSCORED where a window serves only the comparison
    logits: Logits


def write_check_set(folder: Path, checks: CheckSet, weights_hash: str) -> None:
    """Keeps the first windows, within the limits above. The run has put a fair sample first."""
    count = min(len(checks.labels), MAX_WINDOWS, max(1, MAX_BYTES // checks.windows[0].nbytes))
    arrays = {name: array[:count] for name, array in checks._asdict().items()}
    if np.iscomplexobj(windows := arrays["windows"]):
        arrays["windows"] = np.stack([windows.real, windows.imag], axis=-1).astype(np.float32)
    metadata = {"version": str(FORMAT_VERSION), "weights": weights_hash, "crc32": _crc(arrays)}
    write_atomically(folder / FILE_NAME, safetensors.numpy.save(arrays, metadata))


def belongs(folder: Path, weights_hash: str) -> bool:
    """Whether the folder has a check set, made from the trained network with this hash."""
    path = folder / FILE_NAME
    return path.is_file() and _read_metadata(path).get("weights") == weights_hash


def find_check_set(model: Model) -> CheckSet | None:
    if not belongs(model.path.parent, model.description.weights_hash):
        return None
    path = model.path.with_name(FILE_NAME)
    metadata = _read_metadata(path)
    version = metadata.get("version", "")
    check_version(str(path), int(version) if version.isdecimal() else None, FORMAT_VERSION)
    with _opened(path) as file:
        arrays = {name: file.get_tensor(name) for name in CheckSet._fields}
    if metadata.get("crc32") != _crc(arrays):
        raise InputError(f"{path}: the checksum does not match: the file was altered")
    if (windows := arrays["windows"]).ndim == 5 and windows.dtype == np.float32:
        arrays["windows"] = windows.view(np.complex64)[..., 0]
    return CheckSet(**arrays)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, TypeError) as error:
        raise InputError(f"{path}: the file was cut or altered ({error})") from error


def _read_metadata(path: Path) -> dict[str, str]:
    with _opened(path) as file:
        return file.metadata() or {}


def _crc(arrays: dict[str, NDArray[Any]]) -> str:
    crc = 0
    for array in arrays.values():
        crc = zlib.crc32(array.data, zlib.crc32(f"{array.dtype}{array.shape}".encode(), crc))
    return f"{crc:08x}"
