"""`csi_edge.teach`, and all that csi-teach reports."""

import math
import os
import shutil
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from csi_edge.atomic import replacing
from csi_edge.cycles.outcomes import Done, Faulty, Made, Untaught
from csi_edge.cycles.program import MOST_TOLERANCE, Cell
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning, InputError
from csi_edge.features.spec import MAX_WINDOW_SAMPLES, InputSpec
from csi_edge.runtime import Model, load
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.runtime.taught import TaughtModel
from csi_edge.teaching import editing
from csi_edge.teaching.candidates import LEAST_CYCLES
from csi_edge.teaching.encoding import fit_encoding
from csi_edge.teaching.learning import learn, outcomes_of
from csi_edge.teaching.networks import adapt_network
from csi_edge.teaching.readings import Reading
from csi_edge.teaching.recorded import Recorded
from csi_edge.teaching.sources import TeachingData, read_teaching_data

AnyPath = str | os.PathLike[str]

_LONGEST_WINDOW_S = 30  # for answers on whole windows


class SeenCycle(NamedTuple):
    """What the new model makes of a part of the recordings that it was taught from."""

    files: tuple[str, ...]
    start: float  # seconds from the recording's first packet
    end: float
    label: str  # or "unknown"
    deviation: str | None


@dataclass(frozen=True)
class Wishes:
    """csi-teach's options, but for those that choose the data."""

    names: Sequence[str] | None = None
    tolerance: float | None = None
    moved: bool = False
    cycle_time: float | None = None
    forget: Sequence[str] = ()

    @property
    def are_made(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class TeachingResult:
    model: TaughtModel
    new: tuple[int, ...] = ()  # places among the model's motions
    renewed: bool = False
    data: TeachingData | None = None
    recorded: Recorded | None = None
    cycles: list[SeenCycle] = field(default_factory=list)
    others: Sequence[Reading] = ()  # what else might be the part


def teach(
    files: AnyPath | Iterable[AnyPath],
    out: AnyPath | None = None,
    *,
    names: Sequence[str] | None = None,
    start_from: Model | AnyPath | None = None,
    tolerance: float | None = None,
    moved: bool | None = False,
    cycle_time: float | None = None,
    forget: str | Sequence[str] = (),
    overwrite: bool = False,
    **options: Any,
) -> Model:
    """Find the programs that repeat in these recordings, and return a model that follows them.

    The arguments are csi-teach's, and `options` are its data options, such as receivers="1".
    It raises InputError if nothing repeats. If `start_from` is a trained network, that is adapted
    to the labelled takes in one folder instead.
    """
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    earlier = load(start_from) if isinstance(start_from, str | os.PathLike) else start_from
    if out is not None:
        check_output(Path(out), earlier, overwrite)
    data_options = remembered_options(earlier).with_keywords(options)
    forget = [forget] if isinstance(forget, str) else forget
    wishes = Wishes(names, tolerance, bool(moved), cycle_time, forget)
    if earlier is None or isinstance(earlier, TaughtModel):
        model: Model = run_teaching(paths, data_options, earlier, wishes).model
    else:
        model = adapt_network(earlier, paths, data_options, wishes.are_made).model
    if out is not None:
        save_keeping_previous(model, Path(out), earlier)
    return model


def remembered_options(model: Model | None) -> DataOptions:
    return model.data_options.remembered() if model else DataOptions()


def check_output(path: Path, earlier: Model | None, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file, such as {path / 'cell.csi'}")
    if path.exists() and not overwrite and not _updates(path, earlier):
        raise InputError(f"{path}: exists already; --overwrite replaces it")


def save_keeping_previous(model: Model, path: Path, earlier: Model | None) -> Path | None:
    """If this updates the `earlier` model's file, it returns where that is kept."""
    if not _updates(path, earlier):
        model.save(path)
        return None
    target = path.resolve()  # a link stays, and the file that it names is updated
    previous = target.with_name(f"{target.stem}.previous{target.suffix}")
    with replacing(previous) as partial:
        shutil.copy2(target, partial)
    with replacing(target) as partial:
        model.save(partial)
        shutil.copymode(previous, partial)
    model.path = path
    return previous


def _updates(path: Path, earlier: Model | None) -> bool:
    return bool(earlier and path.exists() and earlier.path.exists() and path.samefile(earlier.path))


def run_teaching(
    paths: Sequence[Path], options: DataOptions, earlier: TaughtModel | None, wishes: Wishes
) -> TeachingResult:
    """Without recordings, it only changes the `earlier` model's names, programs or tolerance."""
    wishes = _checked(wishes, bool(paths), earlier)
    old = editing.forgetting(earlier.cell, wishes.forget) if earlier else None
    tolerance = wishes.tolerance or (old.tolerance if old else 1)
    if earlier and old and not paths:
        return _edited(earlier, replace(old, tolerance=tolerance), wishes.names)

    data = read_teaching_data(
        paths, options, (earlier.spec, earlier.cell.encoding.ticks_per_frame) if earlier else None
    )
    kept = None if wishes.moved else old
    recorded = _recorded(data, kept)
    before = () if old is None else old.programs if kept else editing.awaiting_renewal(old)
    learned, others, goes_round = learn(recorded, data.labelled, kept, before, wishes.cycle_time)
    cell = editing.merged(before, learned) if learned else None
    if cell is None or set(map(id, cell.programs)) <= set(map(id, before)):
        raise InputError(_nothing_repeats(paths, recorded, adds=kept is not None))
    new = tuple(range(sum(len(each.motions) for each in before), len(cell.motions)))
    unnamed = [place for place, each in enumerate(cell.motions) if not each.label]
    cell = editing.named(cell, unnamed, wishes.names)
    if kept:
        cell = replace(editing.with_shared_paces(cell), background=kept.background)
    cell = replace(cell, tolerance=tolerance)
    cycles = _cycles_in(cell, data, recorded)
    if not (old or data.labelled):
        _check_explained(paths, cycles, recorded, goes_round)
    _warn_of_gaps(cell, data)
    model = _taught_model(cell, data, options, earlier, wishes.moved)
    return TeachingResult(model, new, wishes.moved, data, recorded, cycles, others)


def _edited(earlier: TaughtModel, cell: Cell, names: Sequence[str] | None) -> TeachingResult:
    if names is not None:
        cell = editing.named(cell, range(len(cell.motions)), names)
    about = earlier.description
    return TeachingResult(_model(cell, about.spec, about.data_options, about.simulated))


def _recorded(data: TeachingData, kept: Cell | None) -> Recorded:
    """In the encoding of the model that is `kept`, or else in one that is fitted to the data."""
    runs = [(run.bands, run.heard) for run in data.runs]
    if kept:
        return Recorded.of(kept.encoding, runs)
    encoding = fit_encoding(runs, data.spec.features, data.ticks_per_frame, data.rate_hz)
    return Recorded.of(encoding, runs)


def _checked(wishes: Wishes, has_recordings: bool, earlier: TaughtModel | None) -> Wishes:
    tolerance, least = wishes.tolerance, 1 / MOST_TOLERANCE
    if tolerance is not None and not least <= tolerance <= MOST_TOLERANCE:
        raise InputError(f"the tolerance is from {least:g} to {MOST_TOLERANCE:g}, not {tolerance}")
    if wishes.cycle_time is not None and not (0 < wishes.cycle_time < math.inf and has_recordings):
        raise InputError("--cycle-time takes seconds above 0, and needs recordings")
    if wishes.moved and not (earlier and has_recordings):
        raise InputError("--moved needs --from, and recordings")
    if wishes.forget and not earlier:
        raise InputError("--forget needs --from")
    if not (has_recordings or earlier):
        raise InputError("name the recordings to teach from")
    return (
        wishes
        if wishes.names is None
        else replace(wishes, names=editing.checked_names(wishes.names))
    )


def _cycles_in(cell: Cell, data: TeachingData, recorded: Recorded) -> list[SeenCycle]:
    found: dict[int, SeenCycle] = {}  # by start, so that a deviation takes the place of its event
    for each in outcomes_of(cell, recorded):
        run = recorded.run_at(each.start)
        source = data.runs[recorded.runs.index(run)]
        start, end = (
            round(source.start_s + (e - run.start) / recorded.rate_hz, 2) for e in each[:2]
        )
        match each:
            case Done():
                label, deviation = each.step.motion.label, None
            case Faulty():
                label, deviation = each.motion.label, each.flaw.description
            case Untaught():
                label, deviation = UNKNOWN, None
            case Made():
                continue
        found[each.start] = SeenCycle(source.files, start, end, label, deviation)
    return [found[start] for start in sorted(found)]


def _check_explained(
    paths: Sequence[Path], cycles: list[SeenCycle], recorded: Recorded, goes_round: bool
) -> None:
    """Between the first good cycle and the last, since people may be about before and after.

    Beside a program that goes round, another machine may move in the rests. Between motions that
    come in any order, what moves may as well be a motion that was not found.
    """
    good = np.array([each.label != UNKNOWN and not each.deviation for each in cycles], np.bool_)
    seconds = np.array([each.end - each.start for each in cycles])
    seconds *= np.logical_or.accumulate(good) & np.logical_or.accumulate(good[::-1])[::-1]
    moving_s = np.count_nonzero(recorded.moving) / recorded.rate_hz * (not goes_round)
    if (share := seconds @ good / max(seconds.sum(), moving_s, 1)) < 2 / 3:
        raise InputError(
            f"{_place(paths)}: what repeats explains only {share:.0%} of the movement, so there is "
            "no model; record a time of normal work, or name the part's time with --cycle-time"
        )


def _taught_model(
    cell: Cell, data: TeachingData, options: DataOptions, earlier: TaughtModel | None, moved: bool
) -> TaughtModel:
    spec = replace(data.spec, rssi_dbm=(), radio_channels=(), sources=()) if moved else data.spec
    spec = replace(
        spec,
        radio_channels=tuple(dict.fromkeys(spec.radio_channels + data.channels)),
        sources=tuple(dict.fromkeys(spec.sources + data.sources)),
    )
    kept = asdict(replace(options, manifest=None, where=(), receivers=()))
    simulated = data.simulated or bool(earlier and earlier.description.simulated)
    return _model(cell, spec, kept, simulated)


def _model(cell: Cell, spec: InputSpec, options: dict[str, Any], simulated: bool) -> TaughtModel:
    encoding, lengths = cell.encoding, [step.motion.done[-1] for step in cell.steps]
    frames = min(3 / 2 * max(lengths), _LONGEST_WINDOW_S * encoding.rate_hz)
    most = MAX_WINDOW_SAMPLES // (len(spec.receivers) * spec.subcarriers)
    spec = replace(
        spec,
        labels=cell.labels,
        packets=min(round(frames) * encoding.ticks_per_frame, most),
        shortest=math.ceil(min(lengths)) * encoding.ticks_per_frame,
        features=replace(spec.features, scaling="linear"),
        min_receivers=1,
    )
    return TaughtModel.of(cell, spec, options, simulated)


def _place(paths: Sequence[Path]) -> str:
    return str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def _nothing_repeats(paths: Sequence[Path], recorded: Recorded, adds: bool) -> str:
    moving_s = np.count_nonzero(recorded.moving) / recorded.rate_hz
    advice = (
        f"a robot must go the same way {LEAST_CYCLES} times, to within a few millimetres"
        if moving_s > 1
        else "is the robot between the radios?"
    )
    return (
        f"{_place(paths)}: nothing {'new ' * adds}repeats in {recorded.seconds:,.0f} s, of which "
        f"{moving_s:,.0f} s show movement, so there is no model; {advice}"
    )


def _warn_of_gaps(cell: Cell, data: TeachingData) -> None:
    seeing = zip(data.spec.receivers, cell.encoding.sees, strict=True)
    if blind := [name for name, sees in seeing if not sees]:
        message = f"not used, since no movement shows there: receiver {', '.join(blind)}"
        warnings.warn(message, CsiWarning, stacklevel=3)
    followed = {step.motion.label for step in cell.steps}
    if unseen := [label for label in cell.labels if label not in followed]:
        warnings.warn(
            "not seen for sure since the receivers moved, and not followed until --from is given a "
            f"recording with them, or --forget their names: {', '.join(unseen)}",
            CsiWarning,
            stacklevel=3,
        )
    if left_out := [label for label in data.labelled if label not in cell.labels]:
        message = f"left out, since nothing moves or repeats in them: {', '.join(left_out)}"
        warnings.warn(message, CsiWarning, stacklevel=3)
