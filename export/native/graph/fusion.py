"""Leaving elementwise steps to the steps before them, and dropping what nothing reads.

A step can add, activate and write to several places as it ends. So one mechanism folds batch norm,
fuses activations and residuals, and removes the copies of padding and concatenation.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csi_edge._engine import MOST_TARGETS, PANEL
from csi_edge.export.native.graph.program import (
    IDENTITY,
    OPERATIONS,
    Access,
    Buffer,
    Floats,
    Offsets,
    Program,
    Step,
)


class _Piece(NamedTuple):
    """The part of an elementwise step's operand that one earlier step writes."""

    writer: Step
    target: Access
    places: Offsets  # of the writer's outputs among the later step's


def fuse(program: Program) -> None:
    _drop_unread(program)
    fuser = _Fuser(program)
    program.steps = [step for step in program.steps if not fuser.absorb(step)]
    _drop_unread(program)


def _drop_unread(program: Program) -> None:
    needed, kept = {program.logits, program.embedding}, []
    for step in reversed(program.steps):
        step.targets = [target for target in step.targets if target.buffer in needed]
        if step.targets:
            needed.update(read.buffer for read in step.reads.values())
            kept.append(step)
    program.steps = kept[::-1]


class _Fuser:
    """Fuses each step into earlier ones where it can. Give it the steps in running order."""

    def __init__(self, program: Program) -> None:
        reads = (read.buffer for step in program.steps for read in step.reads.values())
        self._readers = Counter([*reads, program.logits, program.embedding])
        self._times = {step: time for time, step in enumerate(program.steps)}
        self._writers: defaultdict[Buffer, list[Step]] = defaultdict(list)

    def absorb(self, step: Step) -> bool:
        """Whether earlier steps now do its work."""
        for name, operand in step.reads.items() if step.kind == "elementwise" else ():
            pieces = self._pieces(operand)
            merged = [self._merged(piece, step, name) for piece in pieces]
            if pieces and all(merged) and _covers(pieces, step, operand):
                self._readers[operand.buffer] -= 1
                for piece, changed in zip(pieces, merged, strict=True):
                    vars(piece.writer).update(vars(changed))
                    self._writers[step.targets[0].buffer].append(piece.writer)
                return True
        self._writers[step.targets[0].buffer].append(step)
        return False

    def _pieces(self, operand: Access) -> list[_Piece]:
        """The parts of the operand, by the earlier step that writes them. The list is empty unless
        the operand takes each writer's outputs whole and once, or not at all."""
        places = np.full(operand.buffer.size, -1, np.int32)
        places[operand.index] = np.arange(len(operand.index))
        if np.count_nonzero(places >= 0) < len(operand.index):
            return []
        pieces = [
            _Piece(writer, target, places[target.index])
            for writer in self._writers[operand.buffer]
            for target in writer.targets
            if target.buffer is operand.buffer
        ]
        pieces = [piece for piece in pieces if piece.places.max() >= 0]
        once_each = len({piece.writer for piece in pieces}) == len(pieces)
        return pieces if once_each and all(piece.places.min() >= 0 for piece in pieces) else []

    def _merged(self, piece: _Piece, step: Step, name: str) -> Step | None:
        """The writer as it would be with the step's work on its operand `name`."""
        writer, [result] = piece.writer, step.targets
        others = [target for target in writer.targets if target is not piece.target]
        if self._readers[piece.target.buffer] > 1:
            others = writer.targets
        targets = [*others, Access(result.buffer, result.index[piece.places])]
        merged = replace(writer, targets=targets)
        take = _take_operand if writer.activation == IDENTITY else _take_after_activation
        if not _is_copy(step):
            if others or not _can_follow(writer, step):
                return None
            merged.activation = step.activation if take is _take_operand else writer.activation
        for operand in (operand for other, operand in step.reads.items() if other != name):
            moved = Access(operand.buffer, operand.index[piece.places])
            ready = max(map(self._times.__getitem__, self._writers[operand.buffer]), default=-1)
            if ready >= self._times[writer] or not take(merged, step, moved):
                return None
        return merged if _stays_vectorised(merged, writer) else None


def _is_copy(step: Step) -> bool:
    return len(step.reads) == 1 and step.activation == IDENTITY


def _can_follow(writer: Step, step: Step) -> bool:
    """Whether `writer` can take over the work of `step`. A step applies one activation. After a
    nonlinear one such as GELU, it can still add or multiply, but after a clamp it cannot."""
    if writer.activation == IDENTITY:
        return writer.kind != "recurrent"
    return writer.activation.name != "clamp" and step.activation == IDENTITY


def _covers(pieces: list[_Piece], step: Step, operand: Access) -> bool:
    """Whether the pieces' writers supply all of the operand that matters. Elements that no step
    writes are padding, which a copy may skip if its target is filled with the same value."""
    if sum(len(piece.places) for piece in pieces) == len(operand.index):
        return True
    target = step.targets[0].buffer
    if not _is_copy(step) or target.fill != operand.buffer.fill:
        return False
    target.padded = True
    return True


def _take_operand(writer: Step, step: Step, operand: Access) -> bool:
    """Has the writer add the operand, or multiply by it, as `step` does. False if it cannot."""
    by_channel, adds = _by_channel(writer, operand), "addend" in step.reads
    if adds and by_channel is not None and writer.bias is not None:
        writer.bias = writer.bias + by_channel
        return True
    if "addend" in writer.reads:
        return False
    if adds:
        writer.reads = {**writer.reads, "addend": operand}
        return True
    if by_channel is None or writer.weight is None or writer.bias is None:
        return False
    writer.weight, writer.bias = writer.weight * by_channel[:, None], writer.bias * by_channel
    return OPERATIONS[int(step.numbers["operation"])] == "multiply"


def _take_after_activation(writer: Step, step: Step, operand: Access) -> bool:
    name = "bypass" if "addend" in step.reads else "gate"
    if name == "gate" and OPERATIONS[int(step.numbers["operation"])] != "multiply":
        return False
    is_free = not writer.reads.keys() & {name, "bypass"}
    writer.reads = {**writer.reads, name: operand}
    return is_free


def _by_channel(writer: Step, operand: Access) -> Floats | None:
    """The operand, if it is a constant for each of the writer's channels."""
    if operand.buffer.constant is None or writer.channels is None:
        return None
    values = operand.buffer.constant[operand.index].reshape(-1, writer.channels)
    first: Floats = values[0]
    return first if (values == first).all() else None


def _stays_vectorised(merged: Step, before: Step) -> bool:
    if len(merged.targets) > MOST_TARGETS:
        return False
    if merged.channels:
        return merged.strip_length() % merged.channels == 0
    return merged.strip_length() >= min(before.strip_length(), PANEL)
