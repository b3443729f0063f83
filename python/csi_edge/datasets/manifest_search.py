"""Finding the manifests in a folder, so that none is passed over, and what they leave out."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

from csi_edge.datasets.entries import Entry, split_name
from csi_edge.datasets.listing import CAPTURE_SUFFIXES
from csi_edge.datasets.manifest import is_manifest
from csi_edge.errors import InputError
from csi_edge.formats import sniff
from csi_edge.formats.source import head_text, open_source

_SHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_NOTES = (".txt", ".json", ".jsonl", ".yaml", ".yml", "")
_LABELS_NAME = re.compile("manifest|label|annotation|ground.?truth", re.IGNORECASE)


def find_manifests(root: Path, files: list[Path]) -> list[Path]:
    """The manifest at the top, or one for each split, or else one in each of several folders."""
    tables = defaultdict(list)
    for path in files:
        suffix = path.suffix.lower()
        is_named = suffix in _SHEETS + _NOTES and _LABELS_NAME.search(path.stem)
        if is_named or (suffix in _SHEETS and path.parent == root):
            tables[path.parent].append(path)
    found: dict[Path, list[Path]] = {}
    names = cache(lambda: _Names(root, files))
    for folder in sorted(tables):
        if not found.keys() & folder.parents and (likely := _likeliest(tables[folder], names)):
            found[folder] = likely
            if len(likely) > max(len({split_name(path.stem) for path in likely} - {None}), 1):
                raise InputError(
                    f"{folder}: choose {likely[0].name} or {likely[1].name} with --manifest, or "
                    "give --pattern '{label}/*' to label by folders"
                )
    return [path for paths in found.values() for path in paths]


def _likeliest(tables: list[Path], names: Callable[[], "_Names"]) -> list[Path]:
    """The tables of one folder that are likeliest to be its manifest."""
    others = [path for path in tables if not sniff(path)]
    named_so = [path for path in others if _LABELS_NAME.search(path.stem)]
    return (
        [p for p in tables if p.stem.lower() == "manifest" and p.suffix.lower() in _SHEETS]
        or list(filter(is_manifest, named_so))
        or [path for path in named_so if names().may_be_labelled_by(path)]
        or list(filter(is_manifest, others))
    )


class _Names:
    """Tells a file of labels, which must be read or refused, from a mere list of the classes."""

    def __init__(self, root: Path, files: list[Path]) -> None:
        recordings = [path for path in files if sniff(path)]
        self._files = {path.name.casefold() for path in recordings}
        self._files |= {path.stem.casefold() for path in recordings if not path.stem.isdigit()}
        self._folders = {path.parent.name.casefold() for path in recordings if path.parent != root}
        self._files -= self._folders

    def may_be_labelled_by(self, path: Path) -> bool:
        with open_source(path) as source:
            text = head_text(source.peek()).casefold()
        if self._files.intersection(re.findall(r"[\w.-]+", text)):
            return True
        lists_classes = all(folder in text for folder in self._folders or ["\0"])
        is_short = len(text.split("\n")) <= len(self._folders) + 3 and "start" not in text
        return path.suffix.lower() in _SHEETS and not (lists_classes and is_short)


def report_unlisted(
    manifest: Path, files: list[Path], entries: list[Entry], was_named: bool
) -> list[str]:
    """A line on the recordings that no row labels. Many mean that the manifest is out of date."""
    paths = {file.path for entry in entries for file in entry.files}
    suffixes = {path.suffix for path in paths}.union(CAPTURE_SUFFIXES, [".dat"])
    listed = {os.path.splitext(os.path.abspath(path))[0] for path in paths}  # noqa: PTH100, PTH122
    others = [
        path
        for path in files
        if path.suffix in suffixes
        and os.path.splitext(os.path.abspath(path))[0] not in listed  # noqa: PTH100, PTH122
        and sniff(path)
    ]
    if not others:
        return []
    total = len(others) + len(paths)
    line = f"{len(others)} of {total} recordings are not listed, such as {others[0]}"
    is_log = any(entry.segment for entry in entries)  # which need not cover all that was recorded
    new_folders = {path.parent for path in others} - {path.parent for path in paths}
    if not was_named and (new_folders or (len(others) > len(paths) and not is_log)):
        raise InputError(
            f"{manifest}: {line}; add their rows, or use only the listed ones with "
            f"--manifest {shlex.quote(str(manifest))}"
        )
    return [f"{manifest}: {line}"]
