"""A program as the engine's stages, with its buffers in as little memory as they can share."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from csi_edge._engine import GROUP, PANEL, TOP_ACTIVATION
from csi_edge.export.native.graph.program import (
    ACTIVATIONS,
    Access,
    Buffer,
    Floats,
    Offsets,
    Program,
    Step,
    as_quads,
)
from csi_edge.export.native.quantize import ActivationGrid
from csi_edge.runtime.native_file import Stage

_FEW_RESULTS = 4096
_WIDEST_STRIP = 256  # channels that the engine takes at once


@dataclass
class Rounding:
    """What is int8. A recurrent step's grid is its state's."""

    grids: dict[Buffer | Step, ActivationGrid] = field(default_factory=dict)
    weights: dict[Step, dict[str, NDArray[np.generic]]] = field(default_factory=dict)
    unit: float | None = None  # of the features, if they are int16


def to_stages(program: Program, rounding: Rounding) -> list[Stage]:
    """The features, the buffers, a stage for each step, and the outputs."""
    numbers, memory = _plan_memory(program, rounding)
    stages = [Stage("features", {"unit": rounding.unit} if rounding.unit else {}, {}), memory]
    for step in program.steps:
        stage = _stage(step, rounding)
        named = {f"target{at}": target for at, target in enumerate(step.targets)} | step.reads
        for name, access in named.items():
            stage.numbers[f"{name}.buffer"] = numbers[access.buffer]
            _add_access(stage, name, access, rounding.grids.get(access.buffer))
        stages.append(stage)
    outputs = Stage("outputs", {}, {})
    for name, buffer in (("logits", program.logits), ("embedding", program.embedding)):
        outputs.numbers.update({f"{name}.buffer": numbers[buffer], f"{name}.size": buffer.size})
    return [*stages, outputs]


def in_quads(step: Step, columns: Floats) -> Floats:
    """(n, 1, whole groups), from a column for each of a product's or recurrent step's inputs."""
    inputs = np.arange(columns.shape[1], dtype=np.int32) if step.reach is None else step.reach
    quads, places = as_quads(inputs)
    arranged = np.zeros((len(columns), 1, math.ceil(4 * len(quads) / GROUP) * GROUP), np.float32)
    arranged[:, 0, places] = columns
    return arranged


def _stage(step: Step, rounding: Rounding) -> Stage:
    name, lowest, highest, slope = step.activation
    numbers = {"channels": step.channels or _channels(step), "activation": ACTIVATIONS.index(name)}
    limits = {"lowest": lowest, "highest": highest}
    stage = Stage(step.kind, step.numbers | numbers, {})
    stage.numbers.update({key: limit for key, limit in limits.items() if abs(limit) < 1e12})
    if name == "leaky_relu":
        stage.numbers["slope"] = slope
    if step.kind == "product":
        assert step.reach is not None
        quads = as_quads(step.reach)[0]
        _add_offsets(stage, "quads", np.array(quads + quads[-1:] * (-len(quads) % 4), np.int32))
    elif step.reach is not None:
        _add_offsets(stage, "taps", step.reach)
    if step in rounding.grids:
        _add_grid(stage, "state", rounding.grids[step])
    stage.arrays.update(rounding.weights.get(step) or _float_weights(step))
    return stage


def _float_weights(step: Step) -> dict[str, NDArray[np.generic]]:
    if step.weight is None or step.bias is None:
        return {}
    if step.kind in ("product", "recurrent"):
        return {"weight": in_quads(step, step.weight), "bias": step.bias}
    weight = step.weight.ravel() if step.kind == "norm" else np.ascontiguousarray(step.weight.T)
    return {"weight": weight, "bias": step.bias}


def _channels(step: Step) -> int:
    """How many channels each of the step's pixels has. A long contiguous output is cut into pixels
    of whole panels, which threads can share."""
    strip = step.strip_length()
    if step.kind == "window" and strip % PANEL == 0 and len(step.targets[0].index) <= _FEW_RESULTS:
        return PANEL  # so that there are pixels enough to fill its tiles
    cuts = (size for size in range(_WIDEST_STRIP, 3 * PANEL, -PANEL) if strip % size == 0)
    return strip if strip <= _WIDEST_STRIP else next(cuts, strip)


def _add_access(stage: Stage, name: str, access: Access, grid: ActivationGrid | None) -> None:
    index = access.index
    pixels = index if index.ndim == 2 else index.reshape(-1, int(stage.numbers["channels"]))
    _add_offsets(stage, name, pixels[:, 0])
    if pixels.shape[1] > 1 and (step := int(pixels[0, 1] - pixels[0, 0])) != 1:
        stage.numbers[f"{name}.step"] = step
    if grid:
        _add_grid(stage, name, grid)


def _add_grid(stage: Stage, name: str, grid: ActivationGrid) -> None:
    stage.numbers.update({f"{name}.scale": grid.scale, f"{name}.zero_point": grid.zero_point})


def _add_offsets(stage: Stage, name: str, offsets: Offsets) -> None:
    """Stores the offsets as two short lists, `rows` and `columns`, of which they are all the
    sums."""
    count = len(offsets)
    lower = [size for size in range(math.isqrt(count), 0, -1) if count % size == 0]
    for width in (each for size in lower for each in (size, count // size)):
        table = offsets.reshape(-1, width)
        rows, columns = table[:, 0].copy(), table[0] - table[0, 0]
        if (table == rows[:, None] + columns).all():
            stage.arrays.update({f"{name}.rows": rows, f"{name}.columns": columns})
            return


def _plan_memory(program: Program, rounding: Rounding) -> tuple[dict[Buffer, int], Stage]:
    """A buffer takes the place of the one that fell out of use last, which is still in the caches.
    Padding and constants are only written once, so their buffers stand alone."""
    last_reads = {read.buffer: step for step in program.steps for read in step.reads.values()}
    numbers, free = {program.features: 0}, defaultdict[bool, list[int]](list)
    places: list[list[Buffer]] = []
    for step in program.steps:
        for buffer in (access.buffer for access in (*step.reads.values(), *step.targets)):
            if buffer not in numbers:
                vacant = free[buffer in rounding.grids] if _can_share(buffer, program) else []
                if not vacant:
                    places.append([])
                numbers[buffer] = vacant.pop() if vacant else len(places)
                places[numbers[buffer] - 1].append(buffer)
        for buffer in dict.fromkeys(read.buffer for read in step.reads.values()):
            if last_reads[buffer] is step and _can_share(buffer, program):
                free[buffer in rounding.grids].append(numbers[buffer])
    return numbers, _buffers_stage(places, rounding)


def _can_share(buffer: Buffer, program: Program) -> bool:
    ends = program.features, program.logits, program.embedding
    return not buffer.padded and buffer.constant is None and buffer not in ends


def _buffers_stage(places: list[list[Buffer]], rounding: Rounding) -> Stage:
    def fill(buffer: Buffer) -> float:
        if (grid := rounding.grids.get(buffer)) is None:
            return buffer.fill if buffer.padded else 0
        return round(min(max(buffer.fill / grid.scale + grid.zero_point, 0), TOP_ACTIVATION))

    firsts = [place[0] for place in places]
    arrays: dict[str, NDArray[np.generic]] = {
        "sizes": np.array([max(buffer.size for buffer in place) for place in places], np.int32),
        "element_bytes": np.array(
            [1 if each in rounding.grids else 4 for each in firsts], np.int32
        ),
        "fills": np.array(list(map(fill, firsts)), np.float32),
    }
    for number, buffer in enumerate(firsts, 1):
        if buffer.constant is not None:
            arrays[f"constant{number}"] = buffer.constant
    return Stage("buffers", {}, arrays)
