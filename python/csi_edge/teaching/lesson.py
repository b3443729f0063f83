"""`csi_edge.teach`, and all that csi-teach reports."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from csi_edge.cycles.repertoire import MOST_TOLERANCE, Repertoire
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning, InputError
from csi_edge.features.spec import MAX_WINDOW_SAMPLES, InputSpec
from csi_edge.runtime import load
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.runtime.taught import TaughtModel
from csi_edge.teaching.discovery import LEAST_CYCLES
from csi_edge.teaching.encoding import fit_encoding
from csi_edge.teaching.learning import learn, outcomes_of, unused_names
from csi_edge.teaching.material import Material
from csi_edge.teaching.renewal import has_moved
from csi_edge.teaching.sources import Footage, read_footage

AnyPath = str | os.PathLike[str]

_WINDOW_CYCLES, _LONGEST_WINDOW_S = 1.5, 30.0  # for answers on whole windows


class SeenCycle(NamedTuple):
    """What the new model makes of a part of the recordings that it was taught from."""

    files: tuple[str, ...]
    start: float  # seconds from the recording's first packet
    end: float
    label: str  # or "unknown"
    deviation: str | None


@dataclass(frozen=True)
class Lesson:
    model: TaughtModel
    new: tuple[int, ...] = ()  # places among the model's motions
    renewed: bool = False
    footage: Footage | None = None
    material: Material | None = None

    def cycles(self) -> list[SeenCycle]:
        if not self.footage or not self.material:
            return []
        found = []
        for start, stop, motion, _, _, flaw in outcomes_of(self.model.repertoire, self.material):
            place = self.material.run_of(start)
            run, first = self.footage.runs[place], self.material.runs[place].start
            times = (run.start_s + (each - first) / self.material.rate_hz for each in (start, stop))
            label = motion.label if motion else UNKNOWN
            began, ended = (round(each, 2) for each in times)
            found.append(SeenCycle(run.files, began, ended, label, flaw and flaw.description))
        return found


def teach(
    files: AnyPath | Iterable[AnyPath],
    out: AnyPath | None = None,
    *,
    names: Sequence[str] | None = None,
    start_from: TaughtModel | AnyPath | None = None,
    tolerance: float | None = None,
    moved: bool | None = None,
    overwrite: bool = False,
    **options: Any,
) -> TaughtModel:
    """Find the motions that repeat in these recordings, and return a model that follows them.

    The arguments are csi-teach's, and `options` are its data options, such as receivers="1".
    It raises InputError if nothing repeats.
    """
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    earlier = None if start_from is None else load_taught(start_from)
    if out is not None:
        check_output(Path(out), earlier, overwrite)
    data_options = remembered_options(earlier).with_keywords(options)
    model = give_lesson(paths, data_options, earlier, names, tolerance, moved).model
    if out is not None:
        model.save(out)
    return model


def load_taught(model: TaughtModel | AnyPath) -> TaughtModel:
    found = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(found, TaughtModel):
        raise InputError(f"{found.path}: is a trained network; csi-train --from adapts those")
    return found


def remembered_options(model: TaughtModel | None) -> DataOptions:
    return model.data_options.remembered() if model else DataOptions()


def check_output(path: Path, earlier: TaughtModel | None, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file, such as {path / 'cell.csi'}")
    updates = earlier and path.exists() and earlier.path.exists() and path.samefile(earlier.path)
    if path.exists() and not overwrite and not updates:
        raise InputError(f"{path}: exists already; --overwrite replaces it")


def give_lesson(
    paths: Sequence[Path],
    options: DataOptions,
    earlier: TaughtModel | None = None,
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
    moved: bool | None = None,
) -> Lesson:
    """Without recordings, it only gives the `earlier` model new names or a new tolerance."""
    if tolerance is not None and not 1 / MOST_TOLERANCE <= tolerance <= MOST_TOLERANCE:
        least = 1 / MOST_TOLERANCE
        raise InputError(f"the tolerance is from {least:g} to {MOST_TOLERANCE:g}, not {tolerance}")
    if moved is not None and not (earlier and paths):
        raise InputError("--moved and --no-moved need --from, and recordings")
    names = None if names is None else _checked(names)
    tolerance = tolerance or (earlier.repertoire.tolerance if earlier else 1.0)
    if not paths:
        if not earlier:
            raise InputError("name the recordings to teach from")
        repertoire, about = earlier.repertoire, earlier.description
        if names is not None:
            repertoire = _named(repertoire, range(len(repertoire.motions)), names)
        repertoire = replace(repertoire, tolerance=tolerance)
        return Lesson(_model(repertoire, about.spec, about.data_options, about.simulated))

    old = earlier.repertoire if earlier else None
    known = (earlier.spec, earlier.repertoire.encoding.ticks_per_frame) if earlier else None
    footage = read_footage(paths, options, known)
    runs = [(run.bands, run.heard) for run in footage.runs]
    encoding = fit_encoding(runs, footage.spec.features, footage.ticks_per_frame, footage.rate_hz)
    material = Material(old.encoding if old else encoding, runs)
    renews = old is not None and (has_moved(old, material, encoding) if moved is None else moved)
    if renews:
        material = Material(encoding, runs)
    if (learned := learn(material, footage.labelled, old)) is None:
        raise InputError(_nothing_repeats(paths, material, adds=old is not None and not renews))
    new = tuple(range(len(old.motions) if old else 0, len(learned.motions)))
    unnamed = [place for place in new if not learned.motions[place].label]
    if names is None:
        names = [name for name, _ in zip(unused_names(learned.labels), unnamed, strict=False)]
    learned = replace(_named(learned, unnamed, names), tolerance=tolerance)
    _warn_of_gaps(learned, footage)
    spec = replace(footage.spec, rssi_dbm=(), radio_channels=()) if renews else footage.spec
    spec = replace(
        spec, radio_channels=tuple(dict.fromkeys(spec.radio_channels + footage.channels))
    )
    kept = asdict(replace(options, manifest=None, where=(), receivers=()))
    simulated = footage.simulated or bool(earlier and earlier.description.simulated)
    return Lesson(_model(learned, spec, kept, simulated), new, renews, footage, material)


def _model(
    repertoire: Repertoire, spec: InputSpec, options: dict[str, Any], simulated: bool
) -> TaughtModel:
    encoding, lengths = repertoire.encoding, [len(each.template) for each in repertoire.followed]
    frames = min(_WINDOW_CYCLES * max(lengths), _LONGEST_WINDOW_S * encoding.rate_hz)
    most = MAX_WINDOW_SAMPLES // (len(spec.receivers) * spec.subcarriers)
    spec = replace(
        spec,
        labels=repertoire.labels,
        packets=min(round(frames) * encoding.ticks_per_frame, most),
        shortest=min(lengths) * encoding.ticks_per_frame,
        features=replace(spec.features, scaling="linear"),
        min_receivers=1,
    )
    return TaughtModel.of(repertoire, spec, options, simulated)


def _checked(names: Sequence[str]) -> list[str]:
    names = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    if not all(name and name.isprintable() and name.casefold() != UNKNOWN for name in names):
        raise InputError(f"a name is some printable text other than {UNKNOWN!r}, in {names}")
    return names


def _named(repertoire: Repertoire, places: Sequence[int], names: Sequence[str]) -> Repertoire:
    motions = list(repertoire.motions)
    if len(names) != len(places):
        seconds = ", ".join(f"{repertoire.seconds(motions[place]):.1f} s" for place in places)
        raise InputError(
            f"there are {len(names)} names for {len(places)} motions ({seconds or 'none is new'}); "
            "teach without --names first, to see which is which"
        )
    for place, name in zip(places, names, strict=True):
        motions[place] = replace(motions[place], label=name)
    return replace(repertoire, motions=tuple(motions))


def _nothing_repeats(paths: Sequence[Path], material: Material, adds: bool) -> str:
    seconds = len(material.frames) / material.rate_hz
    moving = sum(each.length for each in material.movements) / material.rate_hz
    place = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    advice = (
        f"a robot must go the same way {LEAST_CYCLES} times, to within a few millimetres"
        if moving
        else "is the robot between the radios?"
    )
    return (
        f"{place}: nothing {'new ' * adds}repeats in {seconds:,.0f} s, of which {moving:,.0f} s "
        f"show movement, so there is no model; {advice}"
    )


def _warn_of_gaps(repertoire: Repertoire, footage: Footage) -> None:
    seeing = zip(footage.spec.receivers, repertoire.encoding.sees, strict=True)
    if blind := [name for name, sees in seeing if not sees]:
        message = f"not used, since no movement shows there: receiver {', '.join(blind)}"
        warnings.warn(message, CsiWarning, stacklevel=3)
    followed = {motion.label for motion in repertoire.followed}
    if unseen := [label for label in repertoire.labels if label not in followed]:
        warnings.warn(
            f"not seen since the receivers moved, and not followed until --from is given a "
            f"recording with them: {', '.join(unseen)}",
            CsiWarning,
            stacklevel=3,
        )
    if left_out := [label for label in footage.labelled if label not in repertoire.labels]:
        message = f"left out, since nothing moves or repeats in them: {', '.join(left_out)}"
        warnings.warn(message, CsiWarning, stacklevel=3)
