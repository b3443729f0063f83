"""The curve that a program's frames run along, and the paths of frames along it (time warping)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge import _engine
from csi_edge.cycles.frames import Encoding, Flags, Floats, Frames, around, squares

Points = NDArray[np.int32]  # one for each frame; -1 where it is on no template
Entry = Literal["once", "at_start", "anywhere"]

POINTS_PER_FRAME: int = _engine.POINTS_PER_FRAME  # at the usual speed
WHOLE = 0.9  # of a template: a path that covers this much went all the way
_USUAL_SCORE = 0.6  # of a frame, to which the follower's costs are set
_MOST_WEIGHT = 6
_VARYING_REACH = 8 * POINTS_PER_FRAME


class Kind(IntEnum):
    """What the robot does at a point. A rest is a wait that parts two motions."""

    MOVING = 0
    WAIT = 1
    REST = 2


@dataclass(frozen=True)
class Template:
    """Points along the curve, evenly in time while the robot moves. A wait has only a few."""

    points: Floats  # (points, receivers x components)
    # (points,): where the path varies, as over a pallet, the mean is flat but the robot moves. This
    # is the least energy that the mean then leaves unexplained, which tells it from standing still.
    floors: Floats
    kinds: NDArray[np.uint8]  # (points,)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, part: slice | NDArray[np.intp]) -> "Template":
        return Template(self.points[part], self.floors[part], self.kinds[part])

    @staticmethod
    def joined(parts: Sequence["Template"]) -> "Template":
        """Only differences between points matter, so each part is moved to where the last ends."""
        points = [parts[0].points]
        for part in parts[1:]:
            points.append(part.points + (points[-1][-1] - part.points[0]))
        floors, kinds = zip(*((each.floors, each.kinds) for each in parts), strict=True)
        return Template(*map(np.concatenate, (points, floors, kinds)))

    def stripped(self) -> "Template":
        """Without waits at its ends."""
        moving = np.flatnonzero(self.moves)
        return self[moving[0] : moving[-1] + 1] if len(moving) > 1 else self

    @cached_property
    def moves(self) -> Flags:
        return np.asarray(self.kinds == Kind.MOVING)

    @cached_property
    def varies(self) -> Flags:
        """The points at which the taught cycles went many ways, as they do over a pallet."""
        steps = squares(np.diff(self.points, axis=0, prepend=self.points[:1]))
        return np.asarray(around(self.floors - 2 * POINTS_PER_FRAME**2 * steps, _VARYING_REACH) > 0)

    def expected(self, path: Points, frames: Frames) -> Floats:
        """The change that these frames would have if they lay just on the path's points."""
        return replace(frames, values=self.points[path]).change


class Passage(NamedTuple):
    """Consecutive frames that go along one template."""

    template: int
    start: int
    path: Points  # within that template
    gains: Floats  # how well each frame's change is explained, from -1 to 1

    @property
    def stop(self) -> int:
        return self.start + len(self.path)

    def trimmed(self) -> "Passage":
        """Without the frames in which it only stood at its first point or at its last."""
        first = int(np.searchsorted(self.path, self.path[0], side="right")) - 1
        part = slice(first, max(int(np.searchsorted(self.path, self.path[-1])), first) + 1)
        return Passage(self.template, self.start + first, self.path[part], self.gains[part])

    def covers(self, template: Template) -> bool:
        return bool(self.path[-1] - self.path[0] + 1 >= WHOLE * len(template))

    def gain(self, template: Template) -> float:
        """The mean one while the robot moves."""
        moves = template.moves[self.path]
        return float(self.gains @ moves) / max(int(moves.sum()), 1)


def follower_of(
    templates: Sequence[Template], gain: float, encoding: Encoding, entry: Entry
) -> _engine.Follower:
    """`gain` is that of a good cycle's frames. The fainter they are, the more each one counts."""
    whole, lengths = Template.joined(templates), [len(each) for each in templates]
    weight = _USUAL_SCORE / max(gain, _USUAL_SCORE / _MOST_WEIGHT)
    return _engine.Follower(
        whole.points,
        whole.floors,
        whole.kinds,
        lengths,
        encoding.forgetting,
        weight,
        encoding.quiet.sum(),
        entry,
    )


def passages_in(
    points: Points, gains: Floats, templates: Sequence[Template], start: int = 0
) -> list[Passage]:
    """Divides what a follower gave for the frames from `start` on."""
    firsts = np.cumsum([0, *map(len, templates)])
    owners = np.searchsorted(firsts, points, side="right") - 1
    moves = np.diff(points)
    breaks = (np.diff(owners) != 0) | (moves < 0) | (moves > 2 * POINTS_PER_FRAME)
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(points)]
    return [
        Passage(int(owners[a]), start + a, points[a:b] - int(firsts[owners[a]]), gains[a:b])
        for a, b in itertools.pairwise(edges)
        if a < b and owners[a] >= 0
    ]


def whole_path(follower: _engine.Follower, frames: Frames) -> tuple[Points, Floats]:
    """The points and gains of a signal that is at hand."""
    decided, rest = follower.push(frames.values, frames.heard), follower.undecided()
    return np.concatenate([decided[0], rest[0]]), np.concatenate([decided[1], rest[1]])
