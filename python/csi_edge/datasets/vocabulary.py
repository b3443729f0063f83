"""The English words by which a folder's or file's name shows what it stands for.

They never choose between two readings that both fit. A known activity spares a folder a refusal, or
causes one where it stands in a file's name.
"""

import re

from csi_edge.formats.tables import GROUP_NAMES, LABEL_NAMES

DAYS = (
    r"(mon|tue|wed|thu|fri|sat|sun)|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|20\d\d[-_.]?[01]\d([-_.]?[0-3]\d([-_ T][\d_.:-]+)?)?|[0-3]\d[-_.][0-3]\d[-_.]20\d\d"
)
# Folders such as S01 mostly number people or experiments, but P1 may as well be a program.
_SHORT_GROUP_NAMES = "sub|subj|vol|sess|ses|exp|experiment|scene|scenario|pos|rm|batch|set"
NUMBERED_GROUP = re.compile(
    rf"(?<![a-z])({GROUP_NAMES}|{_SHORT_GROUP_NAMES}|[spuvet])[-_ ]?\d", re.I
)
TAKE_WORD = re.compile("take|trial|run|rep|repetition|recording|t")
CLASS_WORD = re.compile("|".join((*LABEL_NAMES, "act", "pose", "program", "prog", "digit", "sign")))

_STEMS = (
    # what people do
    "walk run jog sit stand fall jump lie ly lay sleep wave push pull clap squat bend kick throw "
    "drink eat swipe slide draw circle zigzag box clean breathe turn "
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
    """In lower case. A capital letter starts a new word, as in drillT1."""
    return [word.casefold() for word in _WORD.findall(name)]


def is_activity(word: str) -> bool:
    return bool(_ACTIVITY.fullmatch(word))


def is_group_word(word: str) -> bool:
    """Or another that is never a class."""
    return bool(_GROUP_WORD.fullmatch(word)) and not is_activity(word)


def names_a_class(folder: str) -> bool:
    """As walk, class3 and 2_people do. A folder such as empty_room may be a place."""
    words = words_of(folder)
    is_count = folder[0].isdigit() and words in (["person"], ["persons"], ["people"])
    is_class = any(is_activity(word) or CLASS_WORD.fullmatch(word) for word in words)
    is_group = any(re.fullmatch(GROUP_NAMES, word) and not is_activity(word) for word in words)
    return is_count or (is_class and not is_group)
