"""LSTM and GRU layers: one product for all the steps' inputs, and then the steps."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from csi_edge._engine import PANEL
from csi_edge.export.native.graph.builder import Builder, flat, fresh, rows
from csi_edge.export.native.graph.operators.products import linear
from csi_edge.export.native.graph.operators.table import Missing, lowers
from csi_edge.export.native.graph.program import UnsupportedError, Value
from csi_edge.export.native.layers import floats


@lowers("lstm.input")
def lstm(build: Builder, x: Value, *settings: Any) -> tuple[Value, Value, Missing]:
    return *_layers(build, x, *settings), Missing("an LSTM's last cell state")


@lowers("gru.input")
def gru(build: Builder, x: Value, start: Tensor, *settings: Any) -> tuple[Value, Value]:
    return _layers(build, x, [start], *settings)


def _layers(
    build: Builder,
    x: Value,
    starts: Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    depth: int,
    _dropout: float,
    _training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Value, Value]:
    """The last layer's states, and each layer's and direction's final one."""
    if not all(isinstance(start, Tensor) and not start.any() for start in starts):
        raise UnsupportedError("a recurrent layer whose first state is not zero")
    directions, each = 1 + bidirectional, 4 if has_biases else 2
    if len(parameters) != depth * directions * each:
        raise UnsupportedError("an LSTM with projections")
    x = x if batch_first else x.at(x.index.transpose(0, 1))
    width, finals = starts[0].shape[-1], []
    for layer in range(depth):
        states = fresh((*x.shape[:2], directions * width))
        for direction, index in enumerate(torch.split(states.index, width, 2)):
            first = (layer * directions + direction) * each
            in_order = states.at(index.flip(1) if direction else index)
            _direction(build, x, parameters[first : first + each], bool(direction), in_order)
            finals.append(in_order.at(in_order.index[None, :, -1]))
        x = states
    return x if batch_first else x.at(x.index.transpose(0, 1)), build.concatenate(finals, 0)


def _direction(
    build: Builder, x: Value, parameters: Sequence[Tensor], backwards: bool, states: Value
) -> None:
    width = states.shape[2]
    if len(parameters) == 2:
        parameters = [*parameters, *[torch.zeros(len(parameters[0]))] * 2]

    def in_panels(tensor: Tensor) -> Tensor:
        by_gate = torch.unflatten(tensor, 0, (-1, width)).movedim(1, -1)
        return functional.pad(by_gate, (0, -width % PANEL)).movedim(-1, 1).flatten(0, 1)

    input_weight, state_weight, input_bias, state_bias = map(in_panels, parameters)
    gates = linear(build, x, input_weight, input_bias)
    gates = gates.at(gates.index.flip(1)) if backwards else gates
    step = build.add("recurrent", {"input": rows(gates)}, flat(states))
    step.channels, step.weight, step.bias = width, floats(state_weight), floats(state_bias)
    step.numbers = {"gates": len(parameters[0]) // width, "steps": x.shape[1]}
