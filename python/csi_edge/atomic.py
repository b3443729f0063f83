"""Writing that survives a kill or a second writer: whole files, and one holder for a folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from csi_edge.errors import InputError

PARTIAL_PREFIX = ".partial-"  # of unfinished files and folders; readers pass over hidden names


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling to write; it becomes `path` when the block ends without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.urandom(6).hex()}{path.suffix}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or path  # a full disk names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the only writer of `folder`, or refuse. Not re-entrant.

    The lock is on the folder itself, so it adds no file and ends with the process. What a killed
    holder left unfinished is deleted. A folder made here is removed again if it stays empty.
    """
    from filelock import lock_descriptor, unlock_descriptor  # slow to import, and readers need none

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        # The last holder may have removed the folder between our opening and locking it.
        if not lock_descriptor(descriptor, blocking=False) or not os.fstat(descriptor).st_nlink:
            raise InputError(
                f"{folder}: another command is writing to this folder; wait for it to end, "
                "or choose another folder"
            )
        stack.callback(unlock_descriptor, descriptor)  # a forked child shares the descriptor
        stack.callback(_remove_if_empty, made)
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
            if leftover.is_dir() and not leftover.is_symlink():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        yield


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder inside a held one, for files that are moved out once all are whole."""
    partial = folder / f"{PARTIAL_PREFIX}{os.urandom(6).hex()}"
    partial.mkdir()
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
