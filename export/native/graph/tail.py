"""General stages behind the stages that our own two networks have to themselves."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from csi_edge._engine import PANEL
from csi_edge.export.native.graph.builder import Builder, fresh
from csi_edge.export.native.graph.fusion import fuse
from csi_edge.export.native.graph.precision import choose_rounding
from csi_edge.export.native.graph.program import Program, Value
from csi_edge.export.native.graph.stages import Rounding, to_stages
from csi_edge.export.native.layers import floats
from csi_edge.runtime.native_file import Stage


@torch.no_grad()
def tail_stages(
    lower: Callable[[Builder, Value], tuple[Value, Value]], tokens: Tensor, int8: bool
) -> list[Stage]:
    """`lower` takes a map of tokens to the logits and the embedding. `tokens` are examples of that
    map, (N, channels, rows, columns), on which int8 is calibrated."""
    channels, build = tokens.shape[1], Builder()
    as_stored = functional.pad(tokens.permute(0, 2, 3, 1), (0, -channels % PANEL))
    given = fresh((1, *as_stored.shape[1:]))
    results = lower(build, given.at(given.index[..., :channels].permute(0, 3, 1, 2)))
    logits, embedding = (build.copy(result, None).buffer for result in results)
    program = Program((1, 1, given.buffer.size), given.buffer, build.steps, logits, embedding)
    fuse(program)
    rounding = Rounding()
    if int8:
        rounding, _ = choose_rounding(
            program, floats(as_stored).reshape(-1, *program.shape), math.inf
        )
        rounding.unit = None  # the tokens are float
    return to_stages(program, rounding)[1:]
