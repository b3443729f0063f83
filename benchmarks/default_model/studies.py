"""Each study measures its figures for one seed."""

import csv
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from benchmarks.default_model.takes import cost, draw, with_strangers, with_takes
from benchmarks.default_model.tasks import ELSEWHERE, SAME_SITE, TASKS, Task, peer_accuracies
from benchmarks.default_model.trials import Figures, Trial, calibration_error, pooled, train
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.simulator import Setup, write_dataset
from csi_edge.features.extract import extract
from csi_edge.features.samples import as_complex
from csi_edge.models.registry import DEFAULT_MODEL, MODELS
from csi_edge.training.adaptation import configure_adaptation
from csi_edge.training.configuration import configure
from csi_edge.training.evaluation.degradation import DEGRADATIONS
from csi_edge.training.run import Run
from csi_edge.training.splits import Split, Splitter, field_values
from csi_edge.training.trainer import INFERENCE_BATCH, infer

GROUPS = {"same site": SAME_SITE, "elsewhere": ELSEWHERE}
FITION_STILL = "nm"
FOLDS = 5
SHOTS = (1, 3, 5)
DIGITS_PER_CLASS = 30
ESP32_WINDOW, ESP32_HOP = 50, 25
ESP32_LAST_TRAINED = "e08"
LATER_SESSIONS = ("D2", "D3", "D4")
DAMAGES = {"time_shift": 30, "subcarrier_dropout": 0.1, "frequency_mask": 24}


@dataclass(frozen=True)
class Studies:
    real_data: Path
    work: Path

    def tasks(self, seed: int) -> Figures:
        trials = {name: self._task_trial(name, seed) for name in TASKS}
        accuracies = {name: trial.right.mean() for name, trial in trials.items()}
        answered = {name: trial.answered_right.mean() for name, trial in trials.items()}
        losses = [accuracies[name] - trial.right_in_int8.mean() for name, trial in trials.items()]
        return {
            **_with_means(accuracies),
            "lost in int8": fmean(losses),
            **{f"answered right: {name}": each for name, each in _with_means(answered).items()},
            "fition, CPU seconds": trials["fition/person"].training_seconds,
        }

    def window(self, seed: int) -> Figures:
        """Tasks of long takes, with the window that csi-train chooses."""
        figures = {}
        for name in ("robot", "thu4n", "ialr/room"):
            data = self._data(TASKS[name]._replace(window=None))
            split = _splitter(data, seed).held_out_values(*field_values(TASKS[name].test_on))
            [trial] = self._trials(f"{name.partition('/')[0]}_window", data, [split], seed)
            figures[name] = trial.right.mean()
        return figures

    def peers(self, seed: int) -> Figures:
        found = {name: peer_accuracies(*self._task(name, seed), seed) for name in TASKS}
        return {
            f"{peer}: {figure}": value
            for peer in found["robot"]
            for figure, value in _with_means({n: each[peer] for n, each in found.items()}).items()
        }

    def recording(self, seed: int) -> Figures:
        trials = self._trials(
            "fition", self._fition, _splitter(self._fition, seed).k_fold(FOLDS), seed
        )
        return _scores(trials)

    def person(self, seed: int) -> Figures:
        splits = _splitter(self._fition, seed).leave_one_out("person")
        return _scores(self._trials("fition", self._fition, splits, seed))

    def room(self, seed: int) -> Figures:
        splits = _splitter(self._fition, seed).leave_one_out("room")
        return _scores(self._trials("fition", self._fition, splits, seed))

    def adaptation(self, seed: int) -> Figures:
        """Every number of shots is tested on the same recordings: those that none may draw."""
        data, trials = self._fition, {shots: list[Trial]() for shots in (0, *SHOTS)}
        for split in _splitter(data, seed).leave_one_out("room"):
            origin = self._train("fition", data, split, seed)
            shuffled = [
                split.test[i] for i in np.random.default_rng(seed).permutation(len(split.test))
            ]
            by_class = [[e for e in shuffled if e.label == label] for label in data.labels]
            test = [example for each in by_class for example in each[max(SHOTS) :]]
            trials[0].append(Trial.of(origin, data, test))
            for shots in SHOTS:
                drawn = tuple(example for each in by_class for example in each[:shots])
                few = Split(f"{split.name} with {shots}", drawn, (), ())
                run = train(
                    self.work / "fition", data, few, configure_adaptation(origin, {}, seed), origin
                )
                trials[shots].append(Trial.of(run, data, test))
        return {f"{shots} a class": pooled(each, "right").mean() for shots, each in trials.items()}

    def takes(self, seed: int) -> Figures:
        """csi-teach --from on the tasks elsewhere. Validation windows stand for the old site."""
        figures = {}
        for count in 1, 3:
            found = {}
            for name in ELSEWHERE:
                data, split = self._task(name, seed)
                model = self._task_trial(name, seed).model("int8")
                found[name] = with_takes(model, data, split.test, split.validation, count)
            by_figure = {key: [each[key] for each in found.values()] for key in found[name]}
            figures |= {f"{count}: {name}": each["right"] for name, each in found.items()}
            figures |= {
                f"{count}: right": fmean(by_figure["right"]),
                f"{count}: likeliest is right": fmean(by_figure["likeliest is right"]),
                f"{count}: least gain": min(by_figure["gain"]),
                f"{count}: most that an old site loses": max(by_figure["old site loses"]),
            }
        return figures

    def takes_cost(self, seed: int) -> Figures:
        """Five takes of each of fition's six classes, from its unseen room."""
        (data, split), folder = self._task("fition/room", seed), self.work / f"takes_{seed}"
        for each in draw(split.test, 5, seed)[0]:
            (folder / each.label).mkdir(parents=True, exist_ok=True)
            shutil.copy(data.path / each.file, folder / each.label)
        return cost(
            self._task_trial("fition/room", seed).model("int8").path,
            folder,
            "--pattern",
            "{label}/*",
        )

    def takes_unknown(self, seed: int) -> Figures:
        """For a new person, after 3 takes of each class that was trained."""
        found = []
        for name in "fition/person", "wiar/person", "armenta/person":
            whole, data, left_out = self._without_some_classes(name, seed)
            field, values = field_values(TASKS[name].test_on)
            split = _splitter(data, seed).held_out_values(field, values)
            split = replace(split, name=f"{split.name} some classes")
            run = self._train(name.partition("/")[0], data, split, seed)
            new = [each for each in whole.examples if each.fields[field] in values]
            sides = ([e for e in new if (e.label in left_out) == side] for side in (False, True))
            model = Trial.of(run, data, split.test).model("int8")
            found.append(with_strangers(model, whole, *sides, takes=3))
        return {figure: fmean(each[figure] for each in found) for figure in found[0]}

    def unknown(self, seed: int) -> Figures:
        figures, found = {}, []
        for task in "fition/person", "wiar", "armenta/person":
            whole, data, left_out = self._without_some_classes(task, seed)
            split = replace(_splitter(data, seed).held_out(0.25), name="some classes")
            run = self._train(name := task.partition("/")[0], data, split, seed)
            strangers = Trial.of(run, whole, [e for e in whole.examples if e.label in left_out])
            found.append(_rejections(Trial.of(run, data, split.test), strangers))
            figures |= {f"{name}: {figure}": value for figure, value in found[-1].items()}
        return figures | {figure: fmean(each[figure] for each in found) for figure in found[0]}

    def _without_some_classes(self, task: str, seed: int) -> tuple[Dataset, Dataset, Sequence[str]]:
        """Each seed leaves out another third of a set's classes, or a quarter of wiar's."""
        whole, step = self._data(TASKS[task]), 4 if task.startswith("wiar") else 3
        left_out = whole.labels[seed % step :: step]
        options = replace(whole.options, where=(f"label!={','.join(left_out)}",))
        return whole, load_dataset(whole.path, options), left_out

    def noise(self, seed: int) -> Figures:
        """How often the unseen person's still room, with noise added, is called a motion."""
        trial, rng = self._task_trial("fition/person", seed), np.random.default_rng(seed)
        spec = trial.run.description.spec
        still = spec.labels.index(FITION_STILL)
        csi = as_complex(trial.windows[trial.truth == still])
        level = np.sqrt(np.mean(np.abs(csi[..., spec.features.columns]) ** 2, -1, keepdims=True))
        noise = level * (rng.normal(size=csi.shape) + 1j * rng.normal(size=csi.shape)) / 2**0.5
        inputs = {f"{db} dB down": csi + noise * 10 ** (-db / 20) for db in (30, 25, 20)}
        noisy = {
            name: replace(trial, windows=each) for name, each in {**inputs, "alone": noise}.items()
        }
        return {
            name: np.mean((each.answers != still) & ~each.rejected) for name, each in noisy.items()
        }

    def esp32(self, seed: int) -> Figures:
        options = DataOptions(axes="st", window=str(ESP32_WINDOW))
        data = load_dataset(self.real_data / "esp32_stability", options)
        split = _splitter(data, seed).held_out_values("session", LATER_SESSIONS)
        [trial] = self._trials("esp32", data, [split], seed)
        sessions = np.array([example.fields["session"] for example in split.test])
        return {
            **_scores([trial]),
            **{name: trial.right[sessions == name].mean() for name in LATER_SESSIONS},
            "sliding windows": _sliding(trial.run, data, split.test).right.mean(),
        }

    def esp32_paper(self, seed: int) -> Figures:
        """By the protocol of that data set's paper."""
        options = DataOptions(axes="st", window=str(ESP32_WINDOW))
        data = load_dataset(self.real_data / "esp32_stability", options)
        parts = defaultdict(list)
        for each in data.examples:
            session, execution = each.fields["session"], each.fields["execution"]
            is_early = session == "D1" and execution[:3] <= ESP32_LAST_TRAINED
            parts["early" if is_early else session].append(each)
        early = replace(data, examples=tuple(parts.pop("early")))
        split = replace(_splitter(early, seed).held_out(0), name="paper")
        run = self._train("esp32", early, split, seed)
        trials = {name: _sliding(run, data, examples) for name, examples in parts.items()}
        return {
            **{name: trial.right.mean() for name, trial in trials.items()},
            **{
                f"{name}, answered right": each.answered_right.mean()
                for name, each in trials.items()
            },
        }

    def digits(self, seed: int) -> Figures:
        return self._on_digits(seed, DEFAULT_MODEL, "default")

    def digits_paper(self, seed: int) -> Figures:
        return self._on_digits(seed, "mspoolnet", "paper")

    def digits_unknown(self, seed: int) -> Figures:
        """One digit is left out, another for each seed."""
        whole, later = self._digits
        label = whole.labels[(3 * seed + 2) % len(whole.labels)]
        data = load_dataset(whole.path, DataOptions(where=(f"label!={label}",)))
        split = replace(_splitter(data, seed).held_out(0), name=f"without {label}")
        run = self._train("digits", data, split, seed)
        known = Trial.of(run, later, [e for e in later.examples if e.label != label])
        return _rejections(known, Trial.of(run, later, _labelled(later, label)))

    def _on_digits(self, seed: int, model: str, recipe: str) -> Figures:
        """Tested on a second simulated set. Each seed leaves out another speed."""
        data, later = self._digits
        speeds = sorted(set(data.field("speed")))
        speed, splitter = speeds[seed % len(speeds)], _splitter(data, seed)
        whole, without = (
            train(
                self.work / "digits",
                data,
                replace(split, test=()),
                configure(model, recipe, seed=seed),
            )
            for split in (splitter.held_out(0), splitter.held_out_values("speed", [speed]))
        )
        trial = Trial.of(whole, later, later.examples)
        unseen = Trial.of(without, later, [e for e in later.examples if e.fields["speed"] == speed])
        losses = {f"lost to {kind}": _lost_to(kind, trial, seed) for kind in DAMAGES}
        return {**_scores([trial]), "unseen speed": unseen.right.mean(), **losses}

    def _data(self, task: Task) -> Dataset:
        manifest = task.manifest and str(self.real_data / task.manifest)
        options = DataOptions(pattern=task.pattern, manifest=manifest, window=task.window)
        return load_dataset(self.real_data / task.folder, options)

    def _task(self, name: str, seed: int) -> tuple[Dataset, Split]:
        data = self._data(TASKS[name])
        return data, _splitter(data, seed).held_out_values(*field_values(TASKS[name].test_on))

    def _task_trial(self, name: str, seed: int) -> Trial:
        data, split = self._task(name, seed)
        return self._trials(name.partition("/")[0], data, [split], seed)[0]

    def _train(self, name: str, data: Dataset, split: Split, seed: int) -> Run:
        return train(self.work / name, data, split, configure(DEFAULT_MODEL, seed=seed))

    def _trials(
        self, name: str, data: Dataset, splits: Iterator[Split] | list[Split], seed: int
    ) -> list[Trial]:
        return [Trial.of(self._train(name, data, s, seed), data, s.test) for s in splits]

    @cached_property
    def _fition(self) -> Dataset:
        """The file names' rm1 and rm2 are one room, and rm3 and rm4 the other."""
        folder, manifest = self.real_data / "fition", self.work / "fition.csv"
        with manifest.open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["file", "label", "person", "room"])
            for path in sorted(folder.rglob("*.pcap")):
                label, person, room, _ = path.stem.split("_")
                table.writerow([path.relative_to(folder), label, person, "ab"[room > "rm2"]])
        return load_dataset(folder, DataOptions(manifest=str(manifest)))

    @cached_property
    def _digits(self) -> list[Dataset]:
        folders = {seed: self.work / f"simulated_{seed}" for seed in (1, 2)}
        for seed, folder in folders.items():
            if not (folder / "manifest.csv").exists():
                write_dataset(folder, Setup(), DIGITS_PER_CLASS, seed, overwrite=True)
        return [load_dataset(folder) for folder in folders.values()]


def _splitter(data: Dataset, seed: int) -> Splitter:
    return Splitter(data, MODELS[DEFAULT_MODEL].recipes["default"].schedule.validation_share, seed)


def _labelled(data: Dataset, label: str) -> list[Example]:
    return [example for example in data.examples if example.label == label]


def _scores(trials: Sequence[Trial]) -> Figures:
    right, rejected = pooled(trials, "right"), pooled(trials, "rejected")
    return {
        "accuracy": right.mean(),
        "lost in int8": right.mean() - pooled(trials, "right_in_int8").mean(),
        "calibration error": calibration_error(pooled(trials, "confidence"), right),
        "answered unknown": rejected.mean(),
        "accuracy of the rest": right[~rejected].mean(),
    }


def _with_means(accuracies: Figures) -> Figures:
    means = {group: fmean(accuracies[name] for name in names) for group, names in GROUPS.items()}
    return {**accuracies, **means}


def _rejections(known: Trial, strangers: Trial) -> Figures:
    return {
        "left-out class rejected": strangers.rejected.mean(),
        "right answers lost": (known.rejected & known.right).mean(),
    }


def _lost_to(kind: str, trial: Trial, seed: int) -> float:
    generator, settings = torch.Generator().manual_seed(seed), trial.run.description.spec.features
    parts = np.array_split(trial.windows, len(trial.windows) // INFERENCE_BATCH)
    batches = (torch.from_numpy(extract(part, settings)) for part in parts)
    damaged = (DEGRADATIONS[kind].apply(batch, DAMAGES[kind], generator) for batch in batches)
    predicted = infer(trial.run.load_network(), damaged).argmax(1).numpy()
    return float(trial.right.mean() - (predicted == trial.truth).mean())


def _sliding(run: Run, data: Dataset, examples: Sequence[Example]) -> Trial:
    """Overlapping windows that ignore the segments' bounds, labelled by most of their packets."""
    spec, windows, truth = run.description.spec, [], []
    for example in {example.recording: example for example in examples}.values():
        timeline = data.timeline(example, spec)
        labels = np.zeros(timeline.length, int)
        for label, first, stop in data.segments(example, spec):
            labels[first:stop] = spec.labels.index(label)
        for first in range(0, timeline.length - ESP32_WINDOW + 1, ESP32_HOP):
            windows.append(timeline.cut(first, ESP32_WINDOW))
            truth.append(np.bincount(labels[first : first + ESP32_WINDOW]).argmax())
    return Trial(run, np.array(windows), np.array(truth))
