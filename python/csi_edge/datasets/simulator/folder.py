"""Replacing an earlier simulation, without ever deleting what the simulator did not write.

`simulation.json` has a checksum of each file, and of its own content. A folder is replaced only
if every file in it still has its checksum.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from csi_edge.atomic import holding, staging
from csi_edge.errors import InputError

MANIFEST = "manifest.csv"
MARKER = "simulation.json"
FORMAT_VERSION = 1


@contextmanager
def replacing_simulation(folder: Path, about: dict[str, object], overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder, whose content replaces an earlier simulation once it is complete."""
    with holding(folder):
        if (folder / MARKER).exists() and not overwrite:
            raise InputError(f"{folder}: holds a simulation already; --overwrite replaces it")
        _own_files(folder)
        with staging(folder) as new:
            yield new
            files = {name: _checksum(new / name) for name in _visible(new)}
            marker = {"format_version": FORMAT_VERSION, "simulated": True, **about, "files": files}
            marker["checksum"] = _content_checksum(marker)
            (new / MARKER).write_text(json.dumps(marker, indent=2) + "\n")
            # Simulating takes a while, in which somebody may have added a file.
            for name in _own_files(folder):
                (folder / name).unlink()
                with suppress(OSError):
                    (folder / name).parent.rmdir()  # a class's folder, once it is empty
            # These two go first: after a kill, a reader finds out that files are missing.
            for name in (MARKER, MANIFEST, *(name for name in files if name != MANIFEST)):
                (folder / name).parent.mkdir(exist_ok=True)
                (new / name).replace(folder / name)


def _own_files(folder: Path) -> list[str]:
    """All but the marker. Any other file is a reason to refuse, though hidden ones just stay."""
    names = _visible(folder)
    checksums = _listed(folder / MARKER) if MARKER in names else {}
    names = [name for name in names if name != MARKER]
    for name in sorted(names, key=checksums.__contains__):
        if name not in checksums or (folder / name).is_symlink():
            raise InputError(
                f"{folder}: holds other files, such as {folder / name}; name a new folder"
            )
        if not (folder / name).is_file() or _checksum(folder / name) != checksums[name]:
            raise InputError(
                f"{folder / name}: was changed after the simulation; name a new folder"
            )
    return names


def _listed(marker: Path) -> dict[str, str]:
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        content = json.loads(marker.read_bytes())
        if content.pop("checksum") == _content_checksum(content) and not marker.is_symlink():
            return dict(content["files"])
    raise InputError(
        f"{marker}: was changed or has no checksums, so it cannot tell which files are simulated; "
        "delete the folder yourself, or name a new one"
    )


def _visible(folder: Path, prefix: str = "") -> list[str]:
    """Paths from `folder` to all that is not a real folder."""
    names = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            names += _visible(path, f"{prefix}{path.name}/")
        else:
            names.append(prefix + path.name)
    return names


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
