"""Taking up a model file that was replaced, without losing a cycle or counting one twice."""

import math
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from csi_edge.errors import InputError
from csi_edge.events.activity import Activity, Worked
from csi_edge.events.messages import (
    Degraded,
    Deviation,
    Drift,
    Event,
    Message,
    ModelChanged,
    Part,
    SignalLost,
    SignalRestored,
    Unknown,
)
from csi_edge.live.recognizer import Recognizer

_OF_MOTIONS = Event, Part, Deviation, Unknown, Worked
_SETTLING_S = 3.0  # of signal, before a new recogniser is sure to notice a motion's start
_SAME_START_S = 0.5
_UNFIT_ACTIVITIES = 10  # about one a second; after these, a new model without a signal is reported
_MOST_HELD = 1000  # messages

Stamp = tuple[int, int, int]


def stamp_of(path: Path) -> Stamp | None:
    """A fingerprint that changes when the file is written, or another is moved or linked to its
    name."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class ModelFileWatch:
    """Loads on a thread of its own, so that packets are not kept waiting."""

    def __init__(self, path: Path, loaded: Stamp | None, load: Callable[[], Recognizer]) -> None:
        self.problem = ""
        self._path, self._load = path, load
        self._tried = self._seen = loaded
        self._thread: threading.Thread | None = None
        self._loaded: Recognizer | None = None

    def check(self) -> Recognizer | None:
        """Call it once a second. A file that is still being copied is left alone."""
        if self._thread and self._thread.is_alive():
            return None
        before, self._seen = self._seen, stamp_of(self._path)
        loaded, self._loaded = self._loaded, None
        if self._seen and self._tried != self._seen == before:
            self._tried, self._thread = self._seen, threading.Thread(target=self._try, daemon=True)
            self._thread.start()
        return loaded

    def _try(self) -> None:
        try:
            self._loaded, self.problem = self._load(), ""
        except (InputError, ImportError, OSError, MemoryError) as error:
            self.problem = f"the old model stays in use, since the new one does not load: {error}"


def is_reported(message: Message, reported_until: float) -> bool:
    """Whether this message is about a motion that the old model has already reported. The motion's
    middle decides, since two models may differ a little on where it starts and ends."""
    return isinstance(message, _OF_MOTIONS) and message.start + message.end < 2 * reported_until


class Successor:
    """The recogniser of a new model, while it waits to take over.

    It gets the same packets as the old one, and its messages are held back. It takes over once the
    old one is between two parts, and the new one has heard everything since the last motion that
    the old one reported.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        self.recognizer = recognizer
        self.reported_until = -math.inf  # the old model has reported all before this
        self._held: deque[Message] = deque(maxlen=_MOST_HELD)
        self._notices: dict[str, Message] = {}
        self._old: Activity | None = None  # the latest, unless a motion was reported since
        self._new: Activity | None = None
        self._old_activities = 0

    @property
    def problem(self) -> str:
        try:
            if self._old_activities > _UNFIT_ACTIVITIES:
                self.recognizer.require_signal()
        except InputError as error:
            return f"the old model stays in use, since the new one has no signal: {error}"
        return ""

    def follow(self, old: Sequence[Message], new: Sequence[Message]) -> None:
        for each in old:
            if isinstance(each, Activity):
                self._old, self._old_activities = each, self._old_activities + 1
            elif isinstance(each, Event | Worked):
                self._old, self.reported_until = None, each.end
        for each in new:
            if isinstance(each, Activity):
                self._new = each
            elif isinstance(each, Drift | Degraded):
                self._notices[each.type] = each
            elif isinstance(each, _OF_MOTIONS):
                self._held.append(each)

    def can_take_over(self, old: Recognizer) -> bool:
        if not (self.recognizer.is_receiving and self._new):
            return False
        if not old.is_receiving:
            return True
        if not self._old:
            return False
        progress, heard_from = self._old.progress, self._new.signal_start
        if progress.is_within_part:  # which may never end, if the robot has a new program
            return sum(isinstance(each, Event) for each in self._unreported()) > 1
        open_from = min(
            progress.judged, progress.under_way.start if progress.under_way else math.inf
        )
        has_heard_all = heard_from <= self._old.signal_start + _SAME_START_S
        if is_due := has_heard_all or heard_from + _SETTLING_S <= open_from:
            self.reported_until = max(self.reported_until, open_from)
        return is_due

    def first_messages(self, old: Recognizer, standing: Collection[str]) -> list[Message]:
        """What to send on taking over. `standing` are the types of the old model's notices that
        were not withdrawn; they are withdrawn here, unless the new model has the same."""
        assert self._new and self.recognizer.model
        now, model, found = self._new.time, self.recognizer.model, list[Message]()
        if not old.is_receiving:
            receivers = tuple(each.receiver for each in self.recognizer.links() if each.alive)
            found += [SignalRestored(self._new.signal_start, receivers)] * (
                SignalLost.type in standing
            )
        withdrawn = {e.type: e for e in (Drift(now, ()), Degraded(now, ())) if e.type in standing}
        notices = (withdrawn | self._notices).values()
        return [
            ModelChanged(now, str(model.path), model.labels),
            *found,
            *notices,
            *self._unreported(),
        ]

    def _unreported(self) -> list[Message]:
        return [each for each in self._held if not is_reported(each, self.reported_until)]
