"""One progress bar for a whole job, with the time left. A log gets a few lines in its place."""

import sys
import time
from typing import Self

from tqdm import tqdm

REDRAW_SECONDS = 0.25


class Progress:
    """A job of `parts` equal parts, such as trainings. Everything goes to stderr."""

    def __init__(self, parts: int = 1, shown: bool = True) -> None:
        self._parts, self._finished, self._done = parts, 0, 0.0
        self._shown, self._status = shown, "preparing"
        self._began: tuple[float, float] | None = None  # the time, and what was done by then
        redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            desc=self._status,
            total=parts,
            bar_format="{percentage:3.0f}%|{bar:12}| {desc}",
            leave=False,
            miniters=0,
            mininterval=REDRAW_SECONDS,
            dynamic_ncols=True,
            disable=not (shown and redraws),
        )
        if parts > 1:
            self.advance(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, share: float) -> None:
        """This much of the current part is done."""
        self._done = self._finished + share
        self._began = self._began or (time.monotonic(), self._done)
        self._bar.set_description_str("; ".join([*self._time_left(), self._status]), refresh=False)
        self._bar.update(self._done - self._bar.n)

    def note(self, status: str, worth_a_line: bool) -> None:
        """What stands beside the bar from now on."""
        self._status = status
        if worth_a_line and self._bar.disable and self._parts == 1:
            self.say("; ".join([status, *self._time_left()]))

    def finish_part(self, line: str) -> None:
        self._finished += 1
        self._status = f"{self._finished} of {self._parts} done"
        self.advance(0)
        self.say("; ".join([line, *(self._time_left() if self._bar.disable else ())]))

    def say(self, line: str) -> None:
        if self._shown:
            tqdm.write(line, file=sys.stderr)

    def _time_left(self) -> list[str]:
        if self._began is None or not self._began[1] < self._done < self._parts:
            return []
        pace = (time.monotonic() - self._began[0]) / (self._done - self._began[1])
        return [f"{tqdm.format_interval(pace * (self._parts - self._done))} left"]
