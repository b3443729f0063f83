"""Engine stages with random weights, made without PyTorch so that they also run on ARM."""

import os
from dataclasses import dataclass
from itertools import repeat
from math import ceil

import numpy as np

from csi_edge._engine import WEIGHT_SUM_BOUND, Engine, available_isas
from csi_edge.features.amplitude import SCALING_CODES
from csi_edge.runtime.native_file import Stage
from csi_edge.runtime.retired_stages import translated

# An emulated CPU is slow, so it runs only the path that it is there for.
EMULATED_ISA = os.environ.get("CSI_EDGE_EXPECTED_ISA")
ISAS = [EMULATED_ISA] if EMULATED_ISA else available_isas()


@dataclass(frozen=True)
class Layout:
    receivers: int = 2
    packets: int = 20
    subcarriers: int = 40
    padding: int = 0
    stem: tuple[int, int] | None = (16, 32)
    strides: tuple[int, int, int, int] = (2, 2, 1, 4)
    gate: bool = True
    patch: tuple[int, int] = (2, 2)
    width: int = 24
    hidden: int = 40
    radius: int = 1
    classes: int = 5

    @property
    def window_shape(self):
        return self.receivers, self.packets, self.subcarriers


def random_layout(rng):
    """Sizes fall on, just below and just above every ISA's vector and tile sizes."""

    def edge(*centres):
        return max(int(rng.choice(centres) + rng.integers(-1, 2)), 1)

    return Layout(
        receivers=int(rng.integers(1, 5)),
        packets=edge(2, 4, 6, 8, 16, 37),
        subcarriers=edge(2, 4, 8, 16, 32, 52, 64),
        padding=int(rng.choice([0, 0, 1, 13])),
        stem=(edge(2, 16, 32), edge(2, 16, 32, 48)) if rng.random() < 0.8 else None,
        strides=tuple(map(int, rng.integers(1, [5, 4, 5, 6]))),
        gate=rng.random() < 0.8,
        patch=(edge(2, 7), edge(2, 16)),
        width=edge(4, 16, 32, 80),
        hidden=edge(2, 16, 48),
        radius=int(rng.integers(0, 4)),
        classes=edge(2, 16),
    )


def padded(channels):
    return ceil(channels / 16) * 16


class _Maker:
    def __init__(self, rng, int8):
        self.rng, self.int8, self.stages = rng, int8, []

    def stage(self, kind, **numbers):
        self.stages.append(Stage(kind, numbers, {}))

    def first_stage(self, kind, shape, scaling, **numbers):
        sizes = dict(zip(("receivers", "packets", "subcarriers"), shape, strict=True))
        self.stage(kind, scaling=SCALING_CODES[scaling], **sizes, **numbers)
        self.stages[-1].arrays["columns"] = np.arange(shape[2], dtype=np.float32)

    def array(self, name, *shape, scale=1.0, mean=0.0):
        self.stages[-1].arrays[name] = self.rng.normal(mean, scale, shape).astype(np.float32)

    def grid(self, name, scale, zero_point):
        if self.int8:
            self.stages[-1].numbers[f"{name}.scale"] = scale
            self.stages[-1].numbers[f"{name}.zero_point"] = zero_point

    def dense(self, name, outputs, inputs):
        self.array(f"{name}.weight", outputs, inputs, scale=inputs**-0.5)
        self.array(f"{name}.bias", outputs)

    def norm(self, name, width):
        self.array(f"{name}.weight", width, scale=0.2, mean=1)
        self.array(f"{name}.bias", width, scale=0.2)

    def linear(self, name, outputs, strips, length):
        self.array(f"{name}.weight", outputs, strips, length, scale=(strips * length) ** -0.5)
        self.array(f"{name}.bias", outputs, scale=0.3)
        if self.int8:
            arrays = self.stages[-1].arrays
            weights = arrays[f"{name}.weight"]
            groups = np.pad(weights, ((0, 0), (0, 0), (0, -length % 16)))
            groups = groups.reshape(outputs, -1, 4, 2, 2)
            sums = np.maximum(groups.clip(0).sum((2, 4)), (-groups).clip(0).sum((2, 4)))
            scale = np.maximum(sums.max((1, 2)) / WEIGHT_SUM_BOUND, abs(weights).max((1, 2)) / 127)
            arrays[f"{name}.weight"] = (weights / scale[:, None, None]).astype(np.int8)
            arrays[f"{name}.weight_scale"] = scale


def random_stages(layout, rng, int8, scaling="standardized"):
    make = _Maker(rng, int8)
    make.first_stage(
        "features", layout.window_shape, scaling, padding=layout.padding, remove_gain=0
    )
    if int8:
        make.stages[-1].numbers["unit"] = 1 / 1024
    planes, rows, columns, pixel = *layout.window_shape[:2], layout.subcarriers + layout.padding, 1
    if layout.stem:
        names = [f"{n}.{axis}_stride" for n in ("first", "second") for axis in ("row", "column")]
        make.stage("stem", **dict(zip(names, layout.strides, strict=True)))
        make.linear("first", layout.stem[0], planes, 12)
        make.stages[-1].arrays["first.weight"][:, :, 3::4] = 0
        make.linear("second", layout.stem[1], 3, 3 * padded(layout.stem[0]))
        rows = ceil(rows / layout.strides[0] / layout.strides[2])
        columns = ceil(columns / layout.strides[1] / layout.strides[3])
        planes, pixel = 1, padded(layout.stem[1])
    elif int8:
        make.stage("quantize_rows")
    if layout.gate:
        make.stage("temporal_gate")
        make.dense("reduce", 7, rows)
        make.dense("expand", rows, 7)
    patch = min(layout.patch[0], rows), min(layout.patch[1], columns)
    make.stage("patch_embedding", patch_rows=patch[0], patch_columns=patch[1])
    make.array("position", rows // patch[0], columns // patch[1], layout.width)
    for row in range(patch[0]):
        make.linear(f"row{row}", layout.width, planes, patch[1] * pixel)
        del make.stages[-1].arrays[f"row{row}.bias"]
    _add_block_and_head(make, layout)
    return make.stages


def _add_block_and_head(make, layout):
    make.stage("pool_mixer", radius=layout.radius)
    make.stage("channel_mlp")
    make.norm("norm", layout.width)
    make.grid("expand.input", 0.06, 64)
    make.linear("expand", layout.hidden, 1, layout.width)
    make.array("depthwise.weight", 3, 3, layout.hidden, scale=0.5)
    make.array("depthwise.bias", layout.hidden)
    make.grid("project.input", 0.04, 10)
    make.linear("project", layout.width, 1, layout.hidden)
    make.stage("head")
    make.norm("token_norm", layout.width)
    make.norm("norm", layout.width)
    make.dense("linear", layout.classes, layout.width)


def random_motion_stages(rng, int8):
    """Returns the window's shape too."""
    receivers, packets, subcarriers = shape = random_layout(rng).window_shape
    width = int(rng.integers(1, subcarriers + 1)) if rng.random() < 0.3 else ceil(subcarriers / 12)
    bands, scales, hop = subcarriers // width, int(rng.integers(2, 8)), min(packets, 3)
    make = _Maker(rng, int8)
    first = subcarriers % width // 2
    steps, ratios = [(0, 0), (1, 0), (0, 1)][rng.integers(3)]
    layout = {"first": first, "width": width, "count": bands, "phase_steps": steps}
    make.first_stage("band_features", shape, "log", remove_gain=1, **layout)
    if ratios:
        make.stages[0].arrays["partners"] = np.roll(np.arange(receivers, dtype=np.float32), -1)
    gains = {"energy_gain": 0.5, "turn_gain": 6, "shape_gain": 10, "usual_log_energy": -4}
    make.stage(
        "motion_frames",
        hop=hop,
        scales=scales,
        directed_scales=scales - 2,
        noise_floor=1e-6,
        least_spread=0.15,
        antenna_ratios=ratios,
        **gains,
    )
    if steps:
        make.array("mixing", 2 * int(rng.integers(1, 12)), 2 * bands)
    make.stage("towers", count=2)
    for tower, skipped in enumerate((0, 3)):
        channels = receivers * (4 * scales - 4 + bands) - skipped
        view = {"first_channel": skipped, "channels": channels, "depth": 1 + tower}
        make.stages[-1].numbers.update({f"{tower}.{key}": value for key, value in view.items()})
        for layer in range(1 + tower):
            name, radius = f"{tower}.{layer}", int(rng.integers(3))
            make.stages[-1].numbers.update({f"{name}.radius": radius, f"{name}.stride": 1 + layer})
            make.grid(f"{name}.input", 0.08, 0 if layer else 64)
            inputs, channels = padded(channels), int(rng.choice([3, 16, 33]))
            make.linear(name, channels, 1, (2 * radius + 1) * inputs)
        make.dense(f"{tower}.head", 4, 2 * channels)
    _add_site_vote(make, shape, 4 * scales - 4 + bands)
    return make.stages, shape


def _add_site_vote(make, shape, channels_each):
    (receivers, _, subcarriers), width = shape, min(shape[2], 3)
    bands, exemplars = subcarriers // width, int(make.rng.integers(1, 20))
    profile = {"first": subcarriers % width, "width": width, "count": bands, "least_swing": 1e-3}
    profile |= {"receivers": receivers, "stride": int(make.rng.integers(1, 4))}
    make.stages[0].numbers.update({f"profile.{name}": value for name, value in profile.items()})
    octaves = int(make.rng.integers(shape[1].bit_length()))
    weights = {"embedding_weight": 3, "static_weight": 4, "motion_weight": 6, "votes_of_site": 1.5}
    embedding = sum(make.stages[-1].arrays[f"{tower}.head.weight"].shape[1] for tower in range(2))
    make.stage("site_vote", towers=2, octaves=octaves, noise_floor=1e-6, **weights)
    make.array("reach", receivers, mean=0.7, scale=0.2)
    channels = make.rng.permutation(receivers * channels_each).reshape(receivers, -1)
    make.stages[-1].arrays["channels"] = channels.astype(np.float32)
    motion = bands + 2 * channels_each + octaves * make.stages[0].numbers["count"]
    kinds = ("static", receivers, bands), ("motion", receivers, motion)
    for kind, count, inputs in (*kinds, ("embedding", 2, embedding // 2)):
        for name in (f"{kind}.{number}" for number in range(count)):
            make.array(f"{name}.origin", inputs)
            make.array(f"{name}.whitening", inputs, inputs, scale=0.5 / inputs)
            make.array(f"{name}.exemplars", exemplars, inputs, scale=inputs**-0.5)
            make.array(f"{name}.weights", 4, exemplars, scale=0.3)


def random_adaptation(stages, rng):
    """For after the site vote of `random_motion_stages`."""
    vote, make = stages[-1].arrays, _Maker(rng, False)
    width = sum(len(array) for name, array in vote.items() if name.endswith(".origin"))
    points, scores = int(rng.integers(1, 40)), 5 + int(rng.integers(3))
    make.stage("adaptation", say=0.7)
    make.array("origin", width)
    make.array("scales", width, scale=width**-0.5)
    make.array("points", points, width, scale=width**-0.5)
    make.array("weights", scores, 3 * points, scale=0.3)
    make.array("biases", scores, mean=0.5, scale=0.3)
    return make.stages[-1]


def random_csi(rng, shape):
    pairs = rng.normal(200, 120, (*shape, 2)).round().astype(np.float32)
    return pairs.view(np.complex64)[..., 0]


def outputs(stages, window, isa="", threads=1):
    """Of each stage, where a retired one counts as one."""
    named = list(translated(stages, repeat("")))
    wanted = [not layer or stage.type == "outputs" for stage, layer in named]
    return engine_of(stages, threads, isa).stage_outputs(window[None], wanted)


def engine_of(stages, threads, isa):
    return Engine([stage for stage, _ in translated(stages, repeat(""))], threads, isa)
