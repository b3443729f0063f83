"""What else in the paths could be the classes, where one level of folders seems to name them.

The takes of one class differ only in a counter, a time, a person or a device. Whatever else varies
among them, and recurs, is a candidate: words, or one of several numbers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from csi_edge.datasets import vocabulary
from csi_edge.datasets.entries import split_name
from csi_edge.datasets.pattern import Pattern
from csi_edge.datasets.receivers import DEVICE
from csi_edge.errors import InputError

_TIME_OR_ID = re.compile(
    r"(?<!\d)(?:(?:\d\d[-_.]){2}20\d\d|20\d\d[-_.]?[01]\d[-_.]?[0-3]\d)(?:[-_. T:]{0,2}\d\d){0,3}"
    r"|\d\d(?::\d\d)+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-|(?=[a-f]{0,7}\d)[0-9a-f]{8,}"
)
_NUMBER = re.compile(r"([A-Z]?[a-z]*)[-_ ]?(\d+)")
_HEAD_COUNT = re.compile(r"(?<![^\W_])(\d\d?)(?:[-_ ]?(?:people|persons?)|p)(?![a-z\d])")
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_WITHOUT_DIGITS = str.maketrans("123456789", "0" * 9)
_LONGEST_CLASS_NUMBER = 3  # digits
_MOST_TOKENS_IN_A_LABEL = 4


class FilePath(NamedTuple):
    """A recording's path, from the folder that seems to be its class."""

    path: Path
    folder: str
    below: str  # the further folders and the file's name


Candidate = list[str]  # each file's class; empty where its path has none


def in_names(files: Sequence[FilePath], only_activities: bool) -> Iterator[Candidate]:
    """The words and numbers below the folders that divide the files in another way."""
    folders = [file.folder for file in files]
    names = [_cleaned(file) for file in files]
    words = [_words(name.translate(_WITHOUT_DIGITS)) for name in names]
    shared = set(words[0]).intersection(*set(words))
    spelt = {each: " ".join(word for word in each if word not in shared) for each in set(words)}
    known = {
        each: " ".join(filter(vocabulary.is_activity, spelt[each].split())) for each in set(words)
    }
    # Any words in the names are likelier classes than one folder, or than numbered folders.
    are_mute = len(set(folders)) == 1 or all(map(str.isdigit, set(folders)))
    for values, are_activities in ((spelt, False), (known, True)):
        candidate = [values[each] for each in words]
        if _divides(candidate) and (are_activities or not only_activities):
            recurs = are_activities or _mostly_repeated(candidate)
            if are_mute or (recurs and not _divide_alike(candidate, folders)):
                yield candidate
    if not only_activities:
        yield from _numbers(names, folders)


def in_folders(files: Sequence[FilePath]) -> Iterator[Candidate]:
    """Classes that lie in the folders' names, as in walk_1 and walk_2, or one level deeper."""
    folders = {file.folder for file in files}
    # Beside walk and sit, old/walk is no class of its own.
    inner = [n if (n := f.below.partition("/")[0]) in folders else f.folder for f in files]
    if inner != [file.folder for file in files]:
        yield inner
    classes = {folder: _class_of_take(folder) for folder in folders}
    are_timed = all(_TIME_OR_ID.search(folder) and classes[folder] != folder for folder in folders)
    if sum(count > 1 or are_timed for count in Counter(classes.values()).values()) > 1:
        yield [classes[file.folder] for file in files]


def _class_of_take(folder: str) -> str:
    """The class in the name of one take's folder: walk_1, 20250314_walk or alice_walk."""
    name = _TIME_OR_ID.sub("", folder)
    words = _words(name.translate(_WITHOUT_DIGITS))
    if list(map(vocabulary.is_activity, words)) == [False, True]:
        return words[1]
    is_a_take = len(_counted(name)) <= 1 or any(map(vocabulary.is_activity, words))
    return " ".join(words) if is_a_take and words else folder


def _cleaned(file: FilePath) -> str:
    """A file's name without its suffix, its folder's name, and any time or device."""
    name = _without_suffix(file.below)
    if file.folder in name and not file.folder.isdigit():
        name = _own_name(file.folder).sub("", name)
    return DEVICE.sub("", _TIME_OR_ID.sub("", name)) if not name.strip("_-").isdigit() else name


def _without_suffix(name: str) -> str:
    return name.removesuffix(".gz").rpartition(".")[0] or name


@lru_cache(maxsize=1024)
def _own_name(folder: str) -> re.Pattern[str]:
    """A pattern for a folder's name in its files' names. A short one must be a whole word."""
    end = r"(?![^\W_])" if len(folder) < 3 else r"(?!\d)" * folder[-1].isdigit()
    return re.compile(rf"(?<![^\W_]){re.escape(folder)}{end}")


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    words = vocabulary.words_of(name)
    return tuple(word for word in words if not (vocabulary.is_group_word(word) or split_name(word)))


def _counted(name: str) -> list[tuple[str, str]]:
    """Each number with the word before it, except those of people and places."""
    name = _HEAD_COUNT.sub(r"people\1", name)
    return [(word, number) for word, number in _NUMBER.findall(name) if not _numbers_a_group(word)]


@lru_cache(maxsize=1024)
def _numbers_a_group(word: str) -> bool:
    is_a_take = vocabulary.TAKE_WORD.fullmatch(word.lower())
    return bool(vocabulary.NUMBERED_GROUP.match(f"{word}0") and not is_a_take)


def _numbers(names: Sequence[str], folders: Sequence[str]) -> Iterator[Candidate]:
    """Numbers that could be classes: shared by takes, as in 3_1 and 3_2, or named, as gesture3."""
    numbers = {name: tuple(_counted(name)) for name in set(names)}
    takes = {
        (folder, *(number for _, number in numbers[name])): numbers[name]
        for folder, name in zip(folders, names, strict=True)
    }
    by_place = defaultdict(list)
    for (folder, *_), found in takes.items():
        for place, (word, number) in enumerate(found):
            by_place[place].append((folder, word.lower(), number))
    for place, found_there in sorted(by_place.items()):
        ((word, _),) = Counter(word for _, word, _ in found_there).most_common(1)
        is_named = word in ("a", "g") or bool(vocabulary.CLASS_WORD.fullmatch(word))
        prefix = word if is_named or len(word) == 1 else ""
        candidate = [prefix + n[place][1] if (n := numbers[name])[place:] else "" for name in names]
        in_folder = [(folder, number) for folder, _, number in found_there]
        if _may_number_classes(in_folder, word, is_named) and _divides(candidate):
            yield candidate


def _may_number_classes(in_folder: Sequence[tuple[str, str]], word: str, is_named: bool) -> bool:
    """Judges one place in the names, from each take's folder and its number there."""
    varies = len(set(in_folder)) > len({folder for folder, _ in in_folder})
    is_short = all(len(number) <= _LONGEST_CLASS_NUMBER for _, number in in_folder)
    is_shared = _mostly_repeated(in_folder) and not vocabulary.TAKE_WORD.fullmatch(word)
    return varies and is_short and (is_named or is_shared)


def _divides(candidate: Candidate) -> bool:
    return len(set(candidate) - {""}) > 1 and 2 * candidate.count("") < len(candidate)


def _mostly_repeated(values: Sequence[object]) -> bool:
    return 2 * sum(count for count in Counter(values).values() if count > 1) > len(values)


def _divide_alike(candidate: Candidate, others: Sequence[str]) -> bool:
    pairs = {pair for pair in zip(candidate, others, strict=True) if pair[0]}
    return len(pairs) == len({ours for ours, _ in pairs}) == len({theirs for _, theirs in pairs})


def pattern_for(candidate: Candidate, files: Sequence[FilePath]) -> tuple[str, list[str]] | None:
    """A --pattern that has been tried and divides the files so, and the classes that it gives."""
    fitting = []
    example, value = next(pair for pair in zip(files, candidate, strict=True) if pair[1])
    for text in dict.fromkeys(_patterns(example, value)):
        if (labels := labels_by(text, files)) and _divide_alike(candidate, labels):
            fitting.append((text, labels))
    if not fitting:
        return None
    at = candidate.index(value)
    text, labels = min(fitting, key=lambda each: abs(len(each[1][at]) - len(value)))
    return text, sorted(set(labels))


def labels_by(text: str, files: Sequence[FilePath]) -> list[str]:
    """The label that a pattern gives each file, or nothing if it misses any file."""
    labels = []
    with suppress(InputError):
        pattern = Pattern(text)
        for file in files:
            if not (values := pattern.match(file.path)):
                return []
            labels.append(values["label"])
    return labels


def _patterns(example: FilePath, value: str) -> Iterator[str]:
    """Patterns to try, whose {label} is a part of the example's path that contains `value`."""
    parts = [example.folder, *example.below.split("/")]
    last_word = "".join(_TOKEN.findall(value)[-1:])
    for at, part in enumerate(parts):
        # The folder's name may run into the label, as in halldrill.
        skipped = len(example.folder) * (at > 0 and part.startswith(example.folder))
        tokens = list(_TOKEN.finditer(_without_suffix(part), skipped))
        for first, last in product(range(len(tokens)), range(_MOST_TOKENS_IN_A_LABEL)):
            start, stop = tokens[first].start(), tokens[min(first + last, len(tokens) - 1)].end()
            if last_word not in part[start:stop].casefold():
                continue
            around = list(product(_starts(part[:start], skipped), _ends(part[stop:])))
            for before, after in around:
                spelt = ["{group}", *["*"] * (len(parts) - 1)]
                spelt[at] = f"{before}{{label}}{after}"
                yield "/".join(spelt)
            if at == 0 and example.below.startswith(part):  # the name repeats the folder's
                yield from (f"{start}{{label}}{end}" for start, end in around if end)


def _starts(text: str, folder_length: int) -> list[str]:
    """Patterns for the text before a label: word by word, and as a whole."""
    start, text = "{group}" * bool(folder_length), text[folder_length:]
    by_word = re.sub(r"[^\W_]+(?=[\W_])|\d+", "*", text)
    return [start + by_word, start + re.sub(r".+(?=[\W_])", "*", text)]


def _ends(text: str) -> list[str]:
    """Patterns for the text after a label: its first sign, its first number, and word by word."""
    to_a_number = re.sub(r"\d.*", "{take:d}*", text, count=1)
    by_word = re.sub(r"(?<=[\W_])[^\W_]+|\d+", "*", text)
    return [f"{text[:1]}*"] * bool(re.match(r"[\W_]", text)) + [to_a_number, by_word]
