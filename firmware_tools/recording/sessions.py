"""The two ways to record labelled takes. Each yields a take as soon as it is filed."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from csi_edge.errors import InputError
from csi_edge.firmware_tools.recording.control import Inbox, Order
from csi_edge.firmware_tools.recording.folder import TakeFolder
from csi_edge.firmware_tools.recording.recorder import RecordedTake, Recorder, file_take

QUIT = ("q", "quit")
MAX_ATTEMPTS = 3  # of one take, where nobody is there to press Enter


def interleaved(done: dict[str, int], takes: int, seed: int) -> list[str]:
    """Rounds of all classes in random order, so that no class has a time of day to itself.

    `done` has the number of takes that each class has already.
    """
    rng, order = random.Random(seed), []
    for number in range(takes):
        order += [label for label in rng.sample(list(done), len(done)) if done[label] <= number]
    return order


@dataclass
class TakeSession:
    recorder: Recorder
    folder: TakeFolder
    inbox: Inbox
    tell: Callable[[str], None]
    seconds: float  # of a prompted take, and the most that a controller's may last
    refused_labels: int = 0

    def prompted(self, order: Sequence[str], pause_s: float | None) -> Iterator[RecordedTake]:
        """Each take starts at Enter, or after `pause_s`. A bad one is repeated."""
        for number, label in enumerate(order, 1):
            prompt, attempts = f"take {number} of {len(order)}: {label}", 0
            while True:
                if not self._await_start(prompt, pause_s):
                    return
                self.tell(f"recording {label} for {self.seconds:g} s")
                self.recorder.start(self.folder.begin(label))
                self.recorder.run_for(self.seconds)
                yield (take := self._finish(label, "the source ended" * self.recorder.ended))
                if not take.problems:
                    break
                if (attempts := attempts + 1) == MAX_ATTEMPTS and pause_s is not None:
                    return

    def _await_start(self, prompt: str, pause_s: float | None) -> bool:
        if pause_s is not None:
            self.tell(f"{prompt}, in {pause_s:g} s")
            self.recorder.run_for(pause_s)
            return not self.recorder.ended
        # An Enter pressed during the last take would start this one before the arm is ready.
        while self.inbox.from_terminal and (early := self.inbox.take()) is not None:
            if early.lower() in QUIT:
                return False
        self.tell(f"{prompt}; press Enter to start, or q and Enter to stop")
        while not self.recorder.ended and not self.inbox.closed:
            self.recorder.poll()
            if (line := self.inbox.take()) is not None:
                return line.lower() not in QUIT
        return False

    def controlled(self) -> Iterator[RecordedTake]:
        """Records takes as a controller's commands start and stop them. Each label is used for one
        take only, so that a lost command cannot give the next take a stale label."""
        recorder, label = self.recorder, None
        for verb, named in self._orders():
            try:
                named = None if named is None else self.folder.admit([named])[0]
            except InputError as error:
                # The open take ends here all the same, and must not keep an earlier label.
                self.tell(f"refused: {error}")
                self.refused_labels += 1
                if recorder.file:
                    yield self._finish(label, "its label, or the next take's, was refused")
                label = None
                continue
            if recorder.file and verb in ("start", "stop", "discard", "overrun"):
                problem = {
                    "stop": None if named or label else "no label",
                    "start": "the next start came before a stop",
                    "discard": "discarded",
                    "overrun": f"no stop within {self.seconds:g} s",
                }[verb]
                yield self._finish((verb == "stop" and named) or label, problem)
                label = None
            elif verb in ("stop", "discard"):
                self.tell(f"{verb}: no take is running")
            if verb in ("start", "label"):
                label = named or label
            if verb == "start":
                recorder.start(self.folder.begin(label))
        if recorder.file:
            yield self._finish(label, "ended before its stop")

    def _orders(self) -> Iterator[Order]:
        while not self.recorder.ended and not self.inbox.closed:
            self.recorder.poll()
            if self.recorder.file and self.recorder.seconds > self.seconds:
                yield Order("overrun")
            if not (line := self.inbox.take()):
                continue
            try:
                order = Order.parse(line)
            except InputError as error:
                self.tell(f"ignored: {error}")
                continue
            if order.verb == "quit":
                return
            yield order

    def _finish(self, label: str | None, problem: str | None) -> RecordedTake:
        return file_take(self.recorder.stop(label, problem), self.folder)
