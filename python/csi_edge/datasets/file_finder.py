"""Finding the files that a manifest's rows mean, as people write them."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import accumulate
from operator import itemgetter
from pathlib import Path

from csi_edge.datasets.receivers import listen
from csi_edge.datasets.segments import Segment
from csi_edge.errors import InputError
from csi_edge.formats import ReadOptions, sniff
from csi_edge.formats.tables import Table
from csi_edge.formats.times import DAY


class FileFinder:
    """Paths count from any of `folders`. `files` are all those below the first one."""

    def __init__(
        self, folders: Sequence[Path], files: Sequence[Path], reading: ReadOptions
    ) -> None:
        self._folders, self._files, self._reading = folders, files, reading
        self._mentioning = cache(self._find_mentions)
        self._candidates = cache(self._find_candidates)
        self._calendar = cache(self._make_calendar)

    def named(self, written: str) -> Path:
        """Finds a file by its path, which may lack its folders or suffix, or be in another case."""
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

    def naming(self, columns: Sequence[str], table: Table) -> list[str]:
        """The columns whose first cell is the name of a recording, with its suffix."""
        found = []
        for name in columns:
            cell = table.rows[0].cells[table.header.index(name)]
            with suppress(InputError):
                if (path := self.named(cell)).suffix and cell.endswith(path.suffix) and sniff(path):
                    found.append(name)
        return found

    def identifying(self, columns: Sequence[str], table: Table) -> list[str]:
        """The columns whose values, or most of them, are words of the recordings' paths."""
        found = []
        for name in columns:
            values = {row.cells[table.header.index(name)] for row in table.rows}
            if 2 * sum(bool(self._mentioning(value)) for value in values) > len(values):
                found.append(name)
        return found

    def described(self, values: tuple[str, ...], segment: Segment | None) -> list[Path]:
        """The recordings whose paths hold these values. Of several, the segment's time picks."""
        paths = self._candidates(values)
        if len(paths) == 1:
            return paths
        if segment and (found := self._calendar(values).during(segment)):
            return found
        cause = "its start is no date or Unix time, so " if segment and not segment.by_clock else ""
        raise InputError(
            f"{cause}the row could mean {paths[0]} or {paths[1]}; add a file column to the manifest"
        )

    def _find_candidates(self, values: tuple[str, ...]) -> list[Path]:
        if not self._words:
            raise InputError(
                "holds no CSI, and there is no recording beside it that it could label"
            )
        found = sorted(map(self._mentioning, values), key=len) or [set(self._words)]
        if not (paths := found[0].intersection(*found[1:])):
            raise InputError(f"no recording has {' and '.join(values)} in its path")
        return sorted(paths)

    def _make_calendar(self, values: tuple[str, ...]) -> "_Calendar":
        return _Calendar(self._candidates(values), self._reading)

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


class _Calendar:
    """When each recording was made, so that a row finds its own without trying them all."""

    def __init__(self, paths: Sequence[Path], reading: ReadOptions) -> None:
        self._made = sorted((*h.span, path) for path in paths if (h := listen(path, reading)))
        self._starts = [start for start, _, _ in self._made]
        self._latest_stops = list(accumulate((stop for _, stop, _ in self._made), max))
        self._half_days = list({start // (DAY // 2): start for start in self._starts}.values())

    def during(self, segment: Segment) -> list[Path]:
        """The recordings made during a segment, else the nearest. It must have a clock time."""
        around = self._half_days if segment.needs_a_date else self._half_days[:1]
        spans = {span for near in around for span in segment.on_the_clock(near)}
        hits = [
            found for span in sorted(spans, key=itemgetter(0)) if (found := self._within(*span))
        ]
        if len(hits) > 1:
            raise InputError(
                f"its time fits {hits[0][0]} and {hits[1][0]}; write the date as in "
                "2025-03-14 09:26:53, or add a file column"
            )
        if hits or not spans:
            return hits[0] if hits else []
        before = bisect_right(self._starts, min(start for start, _ in spans))
        return [self._made[max(before - 1, 0)][2]]

    def _within(self, start: int, stop: int | None) -> list[Path]:
        first = bisect_right(self._latest_stops, start)
        if stop is None:  # a log's last row lasts as long as the recording that it meets first
            soon = first < len(self._made) and self._starts[first] - start < DAY // 2
            stop = (
                max(start, (self._starts[first] + self._made[first][1]) // 2) + 1 if soon else start
            )
        overlapping = self._made[first : bisect_left(self._starts, stop)]
        return [path for _, until, path in overlapping if until > start]


def _words_of(text: str) -> str:
    """A text's words with a space on both sides of each, so that `in` finds only whole words."""
    return " " + " ".join(re.findall(r"[^\W_]+", text.casefold())) + " "
