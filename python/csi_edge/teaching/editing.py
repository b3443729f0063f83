"""Changing what a model holds: names, new programs beside the old ones, and forgetting."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, product
from string import ascii_uppercase

from csi_edge.cycles.program import MOST_MOTIONS, Cell, Motion, Program
from csi_edge.errors import InputError
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.teaching.candidates import LEAST_CYCLES
from csi_edge.teaching.renewal import pair_up


def unused_names(taken: Sequence[str]) -> Iterator[str]:
    """A, B, ... Z, AA, AB."""
    names = ("".join(each) for size in count(1) for each in product(ascii_uppercase, repeat=size))
    return (name for name in names if name not in taken)


def checked_names(names: Sequence[str]) -> list[str]:
    names = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    if not all(name and name.isprintable() and name.casefold() != UNKNOWN for name in names):
        raise InputError(f"a name is some printable text other than {UNKNOWN!r}, in {names}")
    return names


def named(cell: Cell, places: Sequence[int], names: Sequence[str] | None) -> Cell:
    """Names the motions at these places. Without names, they get letters."""
    if names is None:
        names = [name for name, _ in zip(unused_names(cell.labels), places, strict=False)]
    if len(names) != len(places):
        seconds = ", ".join(f"{cell.seconds(cell.motions[place]):.1f} s" for place in places)
        raise InputError(
            f"there are {len(names)} names for {len(places)} motions ({seconds or 'none is new'}); "
            "teach without --names first, to see which is which"
        )
    labels = dict(zip(places, names, strict=True))
    return _mapped(cell, lambda place, each: replace(each, label=labels.get(place, each.label)))


def with_shared_paces(cell: Cell) -> Cell:
    """A speed that was taught under a name is good for all like motions of that name."""

    def widened(_: int, motion: Motion) -> Motion:
        own_s = cell.moving_seconds(motion)
        scaled = [
            (e, cell.moving_seconds(e) / own_s) for e in cell.motions if e.label == motion.label
        ]
        fastest = min(each.fastest * scale for each, scale in scaled)
        return replace(
            motion, fastest=fastest, slowest=max(e.slowest * scale for e, scale in scaled)
        )

    return _mapped(cell, widened)


def forgetting(cell: Cell, names: Sequence[str]) -> Cell:
    """Without the programs and the motions that have these names."""
    known = dict.fromkeys([*cell.labels, *(program.name for program in cell.programs)])
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"the model has no {unknown[0]!r} to forget, only {', '.join(known)}")
    programs = [
        replace(program, motions=kept)
        for program in cell.programs
        if program.name not in names
        if (kept := tuple(each for each in program.motions if each.label not in names))
    ]
    if not any(program.count for program in programs):
        raise InputError("that would leave the model nothing to follow")
    return replace(cell, programs=tuple(programs))


def awaiting_renewal(cell: Cell) -> tuple[Program, ...]:
    return _mapped(cell, lambda _, each: replace(each, count=0)).programs


def merged(old: Sequence[Program], new: Cell) -> Cell:
    """The new programs after the old ones. One that is surely an old one which waits to be
    renewed gets its names and its place; any other must have a name or enough cycles."""
    before = [motion for program in old for motion in program.motions]
    pairs = pair_up(before, new.motions) if any(not each.count for each in before) else {}
    labels = {n: before[place].label for n, place in pairs.items() if not before[place].count}
    new = _mapped(new, lambda n, each: replace(each, label=each.label or labels.get(n, "")))
    programs = list(old)
    for program in new.programs:
        names = {each.label for each in program.motions}
        renewed = [
            n
            for n, e in enumerate(programs)
            if not e.count and names & {m.label for m in e.motions}
        ]
        if renewed:
            programs[renewed[0]] = program
        elif any(names) or program.count >= LEAST_CYCLES or not any(not e.count for e in old):
            programs.append(program)
    cell = replace(new, programs=tuple(programs))
    if len(cell.motions) > MOST_MOTIONS:
        raise InputError(
            f"that makes {len(cell.motions)} motions, and a model holds {MOST_MOTIONS}"
        )
    return cell


def _mapped(cell: Cell, change: Callable[[int, Motion], Motion]) -> Cell:
    places = count()
    programs = (
        replace(program, motions=tuple(change(next(places), each) for each in program.motions))
        for program in cell.programs
    )
    return replace(cell, programs=tuple(programs))
