"""Choosing what computes in int8, by running the program in the engine on training windows."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from csi_edge._engine import Engine
from csi_edge.bench.parity import INT8_LOGIT_ERROR, logit_error
from csi_edge.export.native.graph.program import Buffer, Floats, Program, Step
from csi_edge.export.native.graph.stages import Rounding, in_quads, to_stages
from csi_edge.export.native.layers import feature_unit
from csi_edge.export.native.quantize import ActivationGrid, fit_activations, quantize_weights
from csi_edge.runtime.description import NOT_QUANTIZED
from csi_edge.runtime.native import for_given_features

MOST_LOGIT_ERROR = INT8_LOGIT_ERROR / 2  # leaves the check room for unseen windows
_MOST_WINDOWS = 64
_SAMPLED_VALUES = 200_000  # to which a grid is fitted
_SAMPLED_PIXELS = 2048  # whose inputs tell how a layer's inputs are correlated
_MOST_SAMPLED_INPUTS = 1 << 24
_LEAST_WORK = 1 << 14  # multiply-adds; fewer take no time in float
_STEPS_START = 2  # among the stages

_KnownWeights = dict[tuple[int, bytes], tuple[NDArray[np.int8], Floats]]


@dataclass(eq=False)
class _Choice:
    """Steps that are int8 together, since they read one buffer; or one recurrent step."""

    holder: Buffer | Step
    steps: list[Step]
    values: list[Floats] = field(default_factory=list)
    inputs: defaultdict[Step, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    rounding: Rounding = field(default_factory=Rounding)

    @property
    def work(self) -> int:
        return sum(map(work_of, self.steps))


def work_of(step: Step) -> int:
    """Multiply-adds on the matrix kernel."""
    outputs = len(step.targets[0].index)
    if step.kind == "attention":
        queries, keys = step.reads["queries"].index, step.reads["keys"].index
        return (queries.size + outputs) * len(keys) // int(step.numbers["heads"])
    if step.kind in ("product", "recurrent") and step.weight is not None and step.channels:
        return outputs // step.channels * step.weight.size
    return 0


def choose_rounding(
    program: Program, calibration: Floats, most_error: float
) -> tuple[Rounding, str]:
    """Which layers compute in int8, and a sentence that says so.

    At first every layer with enough work is int8. While the logit error is above `most_error`, the
    layer that adds the most error for its work goes back to float.
    """
    windows = np.ascontiguousarray(calibration[:: -(-len(calibration) // _MOST_WINDOWS)])
    choices, exact = _choices(program), engine_of(program, Rounding())
    _sample(program, exact, windows, choices)
    known: _KnownWeights = {}
    for choice in choices:
        _round(choice, known)
    expected, unit = exact.logits(windows), feature_unit(calibration)

    def error(chosen: list[_Choice]) -> float:
        found = engine_of(program, _joined(program, chosen, unit)).logits(windows)
        return logit_error(found, expected)

    if error(choices) > most_error:
        harm = {choice: error([choice]) ** 2 for choice in choices}
        choices.sort(key=lambda choice: harm[choice] / choice.work)
        while choices and error(choices) > most_error:
            choices.pop(_most_harmful([harm[choice] for choice in choices]))
    rounded = [step for choice in choices for step in choice.steps]
    layers = [step for step in program.steps if work_of(step)]
    share = sum(map(work_of, rounded)) / max(sum(map(work_of, layers)), 1)
    if not rounded:
        return (
            Rounding(),
            f"{NOT_QUANTIZED}, since each is too small to gain or would lose too much",
        )
    return _joined(program, choices, unit), (
        f"of {len(layers)} layers, {len(rounded)} compute in int8, "
        f"with {share:.0%} of the multiply-adds"
    )


def _most_harmful(harms: list[float]) -> int:
    """The place of the last layer whose error is at least half the mean. Putting a layer with less
    back in float would gain little."""
    return max(at for at, harm in enumerate(harms) if harm >= np.mean(harms) / 2)


def engine_of(program: Program, rounding: Rounding) -> Engine:
    first, *others = to_stages(program, rounding)
    return Engine([for_given_features(first, program.shape), *others], 1, "")


def _choices(program: Program) -> list[_Choice]:
    found: dict[Buffer | Step, _Choice] = {}
    for step in filter(work_of, program.steps):
        read = step.reads.get("queries") or step.reads["input"]
        holder = step if step.kind == "recurrent" else read.buffer
        found.setdefault(holder, _Choice(holder, [])).steps.append(step)
    return [choice for choice in found.values() if choice.work >= _LEAST_WORK]


def _sample(program: Program, exact: Engine, windows: Floats, choices: list[_Choice]) -> None:
    rng, holders = np.random.default_rng(0), {choice.holder for choice in choices}
    watched = [
        step in holders or any(target.buffer in holders for target in step.targets)
        for step in program.steps
    ]
    steps = [step for step, wanted in zip(program.steps, watched, strict=True) if wanted]

    def some(count: int, wanted: float) -> NDArray[np.int64]:
        share = int(np.ceil(wanted / len(windows)))
        return rng.choice(count, min(share, count), replace=False)

    for window in windows:
        outputs = exact.stage_outputs(window[None], [False] * _STEPS_START + watched)
        memory = _memory(dict(zip(steps, outputs, strict=True)), holders)
        for choice in choices:
            held = memory[choice.holder]
            choice.values.append(held[some(len(held), _SAMPLED_VALUES)])
            for step in (step for step in choice.steps if step.weight is not None):
                assert step.weight is not None
                count = step.weight.shape[1]
                if step.reach is None:
                    pixels = np.arange(0, len(held), count, dtype=np.int32)
                    reach = np.arange(count, dtype=np.int32)
                else:
                    pixels, reach = step.reads["input"].index[:, 0], step.reach
                chosen = some(len(pixels), min(_SAMPLED_PIXELS, _MOST_SAMPLED_INPUTS / count))
                choice.inputs[step].append(held[pixels[chosen, None] + reach])


def _memory(
    outputs: dict[Step, Floats], holders: set[Buffer | Step]
) -> dict[Buffer | Step, Floats]:
    memory: dict[Buffer | Step, Floats] = {}
    for step, values in outputs.items():
        memory[step] = values.ravel()
        for target in (target for target in step.targets if target.buffer in holders):
            if (buffer := target.buffer) not in memory:
                memory[buffer] = np.full(buffer.size, buffer.fill, np.float32)
            memory[buffer][target.index] = values.ravel()
    return memory


def _round(choice: _Choice, known: _KnownWeights) -> None:
    """A layer that is applied several times is rounded once, so that its stages share weights."""
    choice.rounding.grids[choice.holder] = fit_activations(np.concatenate(choice.values))
    for step, samples in choice.inputs.items():
        assert step.weight is not None and step.bias is not None
        weights, inputs = in_quads(step, step.weight), in_quads(step, np.concatenate(samples))
        if (key := (len(weights), weights.tobytes())) not in known:
            known[key] = quantize_weights(weights, inputs, np.full(len(weights), 1e-20, np.float32))
        steps, scales = known[key]
        # The mean of what the rounding loses goes into the bias.
        lost = (weights - steps * scales[:, None, None])[:, 0] @ inputs[:, 0].mean(0)
        arrays = {"weight": steps, "weight_scale": scales, "bias": step.bias + lost}
        choice.rounding.weights[step] = arrays
    choice.inputs.clear()


def _joined(program: Program, choices: list[_Choice], unit: float) -> Rounding:
    """The rounding of all these choices together. Max pooling and the features become int8 or int16
    too, where their only readers round them anyway."""
    rounding = Rounding()
    for choice in choices:
        rounding.grids.update(choice.rounding.grids)
        rounding.weights.update(choice.rounding.weights)
    for step in reversed(program.steps):
        if grid := _grid_before_maximum(step, rounding):
            rounding.grids[step.reads["input"].buffer] = grid
    readers = [
        step
        for step in program.steps
        if any(read.buffer is program.features for read in step.reads.values())
    ]
    if all(_only_rounds_features(step, rounding) for step in readers):
        rounding.unit = unit
    return rounding


def _grid_before_maximum(step: Step, rounding: Rounding) -> ActivationGrid | None:
    """The int8 grid for the input of a max pooling whose output is int8, or None. The maximum is
    the same before rounding as after, and no other step reads that input."""
    if not step.is_pooling or not step.numbers["maximum"] or "addend" in step.reads:
        return None
    if step.activation.name != "clamp" or not _is_contiguous(step, "input"):
        return None
    grids = (rounding.grids.get(target.buffer) for target in step.targets)
    return next(filter(None, grids), None)


def _only_rounds_features(step: Step, rounding: Rounding) -> bool:
    others = [read.buffer for name, read in step.reads.items() if name != "first"]
    return (
        step.kind == "elementwise"
        and step.activation.name == "clamp"
        and all(buffer.constant is not None for buffer in others)
        and _is_contiguous(step, "first")
        and all(target.buffer in rounding.grids for target in step.targets)
    )


def _is_contiguous(step: Step, name: str) -> bool:
    return step.strip_length() == 1 or bool(np.diff(step.reads[name].index[:2]) == 1)
