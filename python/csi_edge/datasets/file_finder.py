"""Finding the files that a manifest's rows mean, as people write them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from csi_edge.errors import InputError
from csi_edge.formats import sniff
from csi_edge.formats.tables import Table


class FileFinder:
    """Paths count from any of `folders`. `files` are all those below the first one."""

    def __init__(self, folders: Sequence[Path], files: Sequence[Path]) -> None:
        self._folders, self._files = folders, files
        self._mentioning = cache(self._find_mentions)

    def named(self, written: str) -> Path:
        """By its path; or in another letter case, without its folders or without its suffix."""
        if not written:
            raise InputError("the file name is empty")
        relative = written.replace("\\", "/")
        for path in (folder / name for name in (written, relative) for folder in self._folders):
            with suppress(OSError):
                if path.is_file():
                    return path
        wanted = f"/{relative.removeprefix('./')}".casefold()
        alike = [
            path
            for path in self._by_name.get(wanted.rpartition("/")[2], [])
            if any(
                f"/{p.as_posix()}".casefold().endswith(wanted) for p in (path, path.with_suffix(""))
            )
        ]
        if len(alike) > 1:
            alike = [path for path in alike if sniff(path)]
        if len(alike) == 1:
            return alike[0]
        raise InputError(
            f"{written} could be {alike[0]} or {alike[1]}"
            if alike
            else f"there is no file {written}"
        )

    def identifying(self, columns: Sequence[str], table: Table) -> list[str]:
        """The columns whose values, or most of them, are words of the recordings' paths."""
        found = []
        for name in columns:
            values = {row.cells[table.header.index(name)] for row in table.rows}
            if 2 * sum(bool(self._mentioning(value)) for value in values) > len(values):
                found.append(name)
        return found

    def described(self, values: Sequence[str], several: bool) -> list[Path]:
        """The recording whose path has all these values in it."""
        found = sorted(map(self._mentioning, values), key=len) or [set(self._words)]
        paths = found[0].intersection(*found[1:])
        if not paths:
            raise InputError(f"no recording has {' and '.join(values) or 'anything'} in its path")
        first, *others = sorted(paths)
        if others and not several:
            raise InputError(f"the row could mean {first} or {others[0]}; add a file column")
        return [first, *others]

    def _find_mentions(self, value: str) -> set[Path]:
        words = _words_of(value)
        rarest = min((self._by_word.get(word, []) for word in words.split()), key=len, default=[])
        return {path for path in rarest if words in self._words[path]}

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self._files:
            for name in {path.name.casefold(), path.stem.casefold()}:
                index[name].append(path)
        return index

    @cached_property
    def _words(self) -> dict[Path, str]:
        recordings = (path for path in self._files if sniff(path))
        return {path: _words_of(str(path.relative_to(self._folders[0]))) for path in recordings}

    @cached_property
    def _by_word(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path, words in self._words.items():
            for word in set(words.split()):
                index[word].append(path)
        return index


def _words_of(text: str) -> str:
    """With a space on both sides of each, so that `in` finds whole words only."""
    return " " + " ".join(re.findall(r"[^\W_]+", text.casefold())) + " "
