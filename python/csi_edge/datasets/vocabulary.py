"""The English words by which a folder's or file's name shows what it stands for.

Folders that are known activities are taken as classes where others would be refused, and a known
activity in a file's name causes a refusal.
"""

import re
from collections.abc import Collection

from csi_edge.formats.tables import GROUP_NAMES, LABEL_NAMES
from csi_edge.formats.times import MONTHS

_WEEKDAYS = "mon|tues?|wed|thu|thurs|fri|sat|sun|(mon|tues|wednes|thurs|fri|satur|sun)day"
_MONTHS = "|".join(MONTHS)
_DATE = r"20\d\d[-_.]?[01]\d([-_.]?[0-3]\d([-_ T][\d_.:-]+)?)?|[0-3]\d[-_.][0-3]\d[-_.]20\d\d"
DAYS = f"{_WEEKDAYS}|{_DATE}"
_TIME_WORD = re.compile(
    f"{_WEEKDAYS}|{_MONTHS}|today|yesterday|day|week|weekend|shift|morning|noon|afternoon|evening|"
    "night|early|late|[ap]m"
)
_TIME_IN_DIGITS = re.compile(r"\d{4,}|\d+([-_.:hT ]\d\d+)+")  # 0314, 3-14-25, 10h00
# Folders such as S01 mostly number people or experiments, but P1 may as well be a program.
_SHORT_GROUP_NAMES = (
    "sub|subj|vol|sess|ses|exp|experiment|scene|scenario|pos|rm|batch|set|ch|channel|com|ttyusb|"
    f"ttyacm|station|robot|machine|{_MONTHS}"
)
_STORAGE_WORD = re.compile(
    "csi|data(set)?|raw|(pre)?processed|filtered|old|new|backup|te?mp|output|results|captures|logs|"
    "recordings|folder|amp|amplitude|phase|pcap|csv|train(ing)?|val(idation)?|test(ing)?"
)
NUMBERED_GROUP = re.compile(
    rf"(?<![a-z])({GROUP_NAMES}|{_SHORT_GROUP_NAMES}|place|[spuvet])[-_ ]?\d", re.I
)
TAKE_WORD = re.compile("take|trial|run|rep|repetition|recording|t")
CLASS_WORD = re.compile(
    "|".join((*LABEL_NAMES, "act", "pose", "program", "prog", "digit", "sign", "people"))
)

_STEMS = (
    # what people do
    "walk run jog sit stand fall jump lie ly lay sleep wave push pull clap squat bend kick throw "
    "drink eat swipe slide draw circle zigzag box clean breathe turn "
    "up down left right presence absence occupied "
    # what robots do
    "pick place move weld drill screw grind polish paint glue cut press grip grab lift drop insert "
    "load unload pack stack sort pour stir wipe rotate assemble inspect "
    # nothing
    "idle rest empty still static stationary noactivity nomotion nobody"
)
_ACTIVITY = re.compile(
    "(?:{})(?:e|ed|ing)?(?:up|down)?".format(
        "|".join(f"{stem[:-1]}e?" if stem[-1] == "e" else f"{stem}+" for stem in _STEMS.split())
    )
)
_GROUP_WORD = re.compile(
    f"{GROUP_NAMES}|{_SHORT_GROUP_NAMES}|{DAYS}|[ap]m|csi|data|amp|amplitude|phase"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")


def words_of(name: str) -> list[str]:
    """A name's words in lower case. A capital letter starts a new word, as in drillT1."""
    return [word.casefold() for word in _WORD.findall(name)]


def is_activity(word: str) -> bool:
    return bool(_ACTIVITY.fullmatch(word))


def is_group_word(word: str) -> bool:
    """Whether a word is never a class, as room, monday and csi are not."""
    return bool(_GROUP_WORD.fullmatch(word)) and not is_activity(word)


def names_a_time(folder: str) -> bool:
    """Whether a name says only when a recording was made, as 14 March and late_shift do."""
    words = words_of(folder)
    are_times = bool(words) and all(map(_TIME_WORD.fullmatch, words))
    return are_times or bool(_TIME_IN_DIGITS.fullmatch(folder))


def names_storage(folder: str) -> bool:
    """Whether a name says only how files are kept, as raw, old_data and test2 do."""
    return bool(words := words_of(folder)) and all(map(_STORAGE_WORD.fullmatch, words))


def share_of_classes(folders: Collection[str]) -> float:
    """The share of the folders that are named like classes: walk, class3 or 2_people.

    A word that all of them have does not count, as run in first_run and second_run. Nor does a name
    with a place in it, such as empty_room.
    """
    words = [words_of(folder) for folder in folders]
    shared = set(words[0]).intersection(*words) if words[1:] else set()

    def is_a_class(folder: str, own: list[str]) -> bool:
        is_count = folder[0].isdigit() and own in (["person"], ["persons"])
        is_class = any(CLASS_WORD.fullmatch(w) or (is_activity(w) and w not in shared) for w in own)
        is_group = any(re.fullmatch(GROUP_NAMES, word) and not is_activity(word) for word in own)
        return is_count or (is_class and not is_group)

    return sum(map(is_a_class, folders, words)) / len(words)
