"""The stages of a taught model in a `.csi` file, version 3.

The first, `cycle_encoding`, is how ticks become frames. Each `cycle_program` after it is followed
by a `cycle_motion` for each of its motions.
"""

import numpy as np

from csi_edge.cycles.frames import MOST_BANDS, Encoding, Floats, band_count
from csi_edge.cycles.program import MOST_MOTIONS, MOST_TOLERANCE, Cell, Motion, Program, Usual
from csi_edge.cycles.template import Kind, Template
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.runtime.native_file import Stage
from csi_edge.schema import check_version

FORMAT_VERSION = 3
ENCODING, _PROGRAM, _MOTION = "cycle_encoding", "cycle_program", "cycle_motion"
MOST_POINTS = 1 << 19
LEAST_ENERGY, _LARGEST_VALUE = 1e-12, 1e12
_MOTION_RANGES = {
    "gain": (-1, 1),
    "likeness": (0, 10),
    "weakest": (0, 1),
    "fastest": (0.001, 100),
    "slowest": (0.01, 1000),
    "rest_s": (0, 1e9),
    "longest_rest_s": (0, 1e9),
}
_LEAST_USUAL = {"frames": 1e-6, "spread": 1e-6, "longest_delay": 0, "unexplained": 0}


def stages_of(cell: Cell) -> list[Stage]:
    encoding = cell.encoding
    numbers = {
        "version": FORMAT_VERSION,
        "ticks_per_frame": encoding.ticks_per_frame,
        "forgetting": encoding.forgetting,
        "blur": encoding.blur,
        "background": cell.background,
        "tolerance": cell.tolerance,
    }
    arrays = {name: getattr(encoding, name) for name in ("basis", "shape", "noise", "usual")}
    stages = [Stage(ENCODING, numbers, arrays)]
    for program in cell.programs:
        numbers = {"cycle_s": program.cycle_s, "endless": int(program.endless)}
        stages.append(Stage(_PROGRAM, numbers, {}))
        for motion in program.motions:
            template = motion.template
            numbers = {"label": cell.labels.index(motion.label), "count": motion.count}
            numbers |= {name: float(getattr(motion, name)) for name in _MOTION_RANGES}
            arrays = {"points": template.points, "floors": template.floors}
            arrays["waits"] = (~template.moves).astype(np.float32)
            stages.append(Stage(_MOTION, numbers, arrays | motion.usual._asdict()))
    return stages


def cell_of(stages: list[Stage], spec: InputSpec) -> Cell:
    first, *others = stages
    check_version("the taught model", int(number(first, "version", 1, 1e9)), FORMAT_VERSION)
    encoding = encoding_of(
        first, spec, number(first, "forgetting", 0.001, 1), number(first, "blur", 0, 2)
    )
    starts = [n for n, stage in enumerate(others) if stage.type == _PROGRAM]
    spans = list(zip(starts, [*starts[1:], len(others)], strict=False))
    motions = sum(stage.type == _MOTION for stage in others)
    is_orderly = starts[:1] == [0] and all(stop - start > 1 for start, stop in spans)
    if not is_orderly or motions + len(starts) != len(others) or motions > MOST_MOTIONS:
        raise InputError(
            f"a taught model is one {ENCODING}, and then each {_PROGRAM} with its {_MOTION}, "
            f"of which there are {MOST_MOTIONS} at most"
        )
    programs = tuple(
        Program(
            tuple(_motion_of(stage, spec, encoding) for stage in others[start + 1 : stop]),
            number(others[start], "cycle_s", 0, 1e9),
            bool(number(others[start], "endless", 0, 1)),
        )
        for start, stop in spans
    )
    return Cell(
        encoding, programs, number(first, "background", 0, _LARGEST_VALUE), tolerance_of(first)
    )


def tolerance_of(stage: Stage) -> float:
    return number(stage, "tolerance", 1 / MOST_TOLERANCE, MOST_TOLERANCE)


def encoding_of(stage: Stage, spec: InputSpec, forgetting: float, blur: float) -> Encoding:
    if spec.rate_hz is None:
        raise InputError("a taught model must have a packet rate")
    receivers, bands = len(spec.receivers), band_count(len(spec.features.columns))
    ticks = int(number(stage, "ticks_per_frame", 1, spec.packets))
    basis = array(stage, "basis", (receivers, bands, range(1, MOST_BANDS + 1)))
    if not basis.any():
        raise InputError(f"{stage.type}: basis is all zero")
    shape = array(stage, "shape", (receivers, bands))
    noise, usual = (array(stage, name, (receivers,), LEAST_ENERGY) for name in ("noise", "usual"))
    rate_hz = spec.rate_hz / ticks
    return Encoding(spec.features, ticks, rate_hz, basis, shape, noise, usual, forgetting, blur)


def _motion_of(stage: Stage, spec: InputSpec, encoding: Encoding) -> Motion:
    count = int(number(stage, "count", 0, 1e9))
    # One that waits to be renewed still has the components of an earlier encoding.
    width = len(encoding.basis) * encoding.basis.shape[2] if count else range(1, 1 << 16)
    points = array(stage, "points", (range(2, MOST_POINTS + 1), width))
    floors, waits = (array(stage, name, (len(points),), 0) for name in ("floors", "waits"))
    if waits.all():
        raise InputError(f"{stage.type}: it never moves")
    usual = (
        array(stage, e, (len(points),), _LEAST_USUAL.get(e, -_LARGEST_VALUE)) for e in Usual._fields
    )
    return Motion(
        spec.labels[int(number(stage, "label", 0, len(spec.labels) - 1))],
        Template(points, floors, np.where(waits, Kind.WAIT, Kind.MOVING).astype(np.uint8)),
        Usual(*usual),
        count,
        **{name: number(stage, name, *ends) for name, ends in _MOTION_RANGES.items()},
    )


def number(stage: Stage, name: str, least: float, most: float) -> float:
    value = stage.numbers.get(name)
    if value is None or not least <= value <= most:
        raise InputError(f"{stage.type}: {name} must be from {least:g} to {most:g}, not {value}")
    return value


def array(
    stage: Stage, name: str, shape: tuple[int | range, ...], least: float = -_LARGEST_VALUE
) -> Floats:
    found = stage.arrays.get(name)
    if found is None or found.dtype != np.float32 or found.ndim != len(shape):
        raise InputError(f"{stage.type}: {name} must be float32 with {len(shape)} axes")
    for size, wanted in zip(found.shape, shape, strict=True):
        if size not in (wanted if isinstance(wanted, range) else [wanted]):
            raise InputError(f"{stage.type}: {name} cannot have the shape {found.shape}")
    if not ((least <= found) & (found <= _LARGEST_VALUE)).all():
        raise InputError(f"{stage.type}: {name} holds a value that is out of range")
    return found
