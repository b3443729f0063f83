"""From a network to a program, by way of the graph that `torch.export` makes of it."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.node import map_arg
from torch.nn.modules import transformer

from csi_edge._engine import WIDEST_VECTOR
from csi_edge.errors import InputError
from csi_edge.export.converters import converting, root_cause
from csi_edge.export.native.graph.builder import Builder, as_value, fresh
from csi_edge.export.native.graph.fusion import fuse
from csi_edge.export.native.graph.operators.attention import Scores, matmul
from csi_edge.export.native.graph.operators.layout import REARRANGING
from csi_edge.export.native.graph.operators.table import OPERATORS, Lowering, Missing
from csi_edge.export.native.graph.program import Program, UnsupportedError, Value
from csi_edge.models.layers import round_up
from csi_edge.models.network import Network, with_embedding
from csi_edge.models.registry import count_parameters

MOST_NODES = 5000  # more come from a Python loop over the packets
# A file holds the weights of a layer once for each time that it is applied.
_MOST_REPEATS, _MOST_REPEATED_WEIGHTS = 32, 1 << 23
_KEPT_FOR_SCORES = "masked_fill"


def lower(network: Network, shape: tuple[int, int, int]) -> Program:
    """For features of (channels, packets, subcarriers)."""
    exported, build = _export(network, shape), Builder()
    features = fresh((1, *shape[:2], round_up(shape[2], WIDEST_VECTOR)))
    features.buffer.size -= features.shape[3] - shape[2]  # nothing follows the last row
    given = iter([*_constants(exported), features.at(features.index[..., : shape[2]])])
    *nodes, last = exported.graph.nodes
    results: dict[Node, Any] = {}
    with torch.no_grad():
        for node in nodes:
            results[node] = (
                next(given) if node.op == "placeholder" else _lower(build, node, results)
            )
        build.layer = "output"
        logits, embedding = (
            build.copy(as_value(_computed(build, results[node])), None).buffer
            for node in last.args[0][-2:]
        )
    stored = sum(step.weight.size for step in build.steps if step.weight is not None)
    if stored > max(_MOST_REPEATS * count_parameters(network), _MOST_REPEATED_WEIGHTS):
        raise UnsupportedError("a layer that a Python loop applies this often")
    program = Program(shape, features.buffer, build.steps, logits, embedding)
    fuse(program)
    return program


def _export(network: Network, shape: tuple[int, int, int]) -> ExportedProgram:
    """What is not in OPERATORS is broken down, as far as PyTorch can."""
    try:
        with converting("native"), _masks_as_given():
            exported = torch.export.export(with_embedding(network), (torch.zeros(1, *shape),))
            if len(exported.graph.nodes) > MOST_NODES:
                raise UnsupportedError(f"a graph of over {MOST_NODES} operations")
            table = torch.export.default_decompositions()
            for target in list(table):
                if _find(target) or _name(target) in (*REARRANGING, _KEPT_FOR_SCORES):
                    del table[target]
            simple: ExportedProgram = exported.run_decompositions(table)
    except UnsupportedError:
        raise
    except InputError as error:
        raise UnsupportedError(
            f"a network that PyTorch cannot trace ({root_cause(error)})"
        ) from error
    simple.graph.eliminate_dead_code()
    return simple


def _masks_as_given() -> AbstractContextManager[Any]:
    """PyTorch's Transformer looks at its mask's values for a shortcut, which cannot be traced."""
    return patch.object(
        transformer,
        "_detect_is_causal_mask",
        lambda mask, is_causal=None, size=None: bool(is_causal),
        create=True,
    )


def _constants(exported: ExportedProgram) -> Iterator[Any]:
    stored = exported.state_dict | exported.constants
    for given in exported.graph_signature.input_specs[:-1]:
        yield stored[given.target].detach()


def _name(target: Any) -> str:
    return str(target.__name__).partition(".")[0]


def _find(target: Any) -> Lowering | None:
    return OPERATORS.get(target.__name__) or OPERATORS.get(_name(target))


def _lower(build: Builder, node: Node, results: dict[Node, Any]) -> Any:
    scopes = list(node.meta.get("nn_module_stack", {}).values())
    build.layer = scopes[-1][0].removeprefix("module").removeprefix(".") if scopes else ""
    where = f" in {build.layer}" if build.layer else ""
    try:
        if node.op != "call_function":
            raise UnsupportedError("control flow")
        return _apply(build, node, results)
    except UnsupportedError as error:
        raise UnsupportedError(f"{error}{where}") from error
    except (TypeError, AttributeError, RuntimeError) as error:  # arguments of an unforeseen kind
        raise UnsupportedError(
            f"this use of {_name(node.target)}{where} ({root_cause(error)})"
        ) from error


def _apply(build: Builder, node: Node, results: dict[Node, Any]) -> Any:
    target: Any = node.target
    given: Any = map_arg((node.args, node.kwargs), results.__getitem__)
    args, options = given
    inputs = [results[each] for each in node.all_input_nodes]
    if target is operator.getitem:
        return _made(target(*args))
    name, varying = _name(target), [each for each in inputs if isinstance(each, Value | Scores)]
    if name.startswith("_assert"):
        return None
    if not varying:
        return target(*args, **options)
    if name.endswith("_like"):
        return target(torch.empty(varying[0].index.shape), *args[1:], **options)
    if name in REARRANGING and varying == [args[0]]:
        index = target(args[0].index.contiguous(), *args[1:], **options)
        return args[0].at(index) if torch.is_tensor(index) else list(map(args[0].at, index))
    if isinstance(args[0], Scores) and not options and (later := args[0].then(name, *args[1:])):
        return later
    return _call(build, target, list(args), dict(options))


def _call(build: Builder, target: Any, args: list[Any], options: dict[str, Any]) -> Any:
    if (lowering := _find(target)) is None:
        raise UnsupportedError(f"the operation {_name(target).strip('_')}")
    for argument in target._schema.arguments[len(args) :]:
        if not argument.kwarg_only:
            args.append(options.pop(argument.name, argument.default_value))
    waiting = lowering is matmul  # only it can finish attention
    return lowering(build, *args[:waiting], *_computed(build, args[waiting:]), **options)


def _made(result: Any) -> Any:
    if isinstance(result, Missing):
        raise UnsupportedError(result.what)
    return result


def _computed(build: Builder, given: Any) -> Any:
    if isinstance(given, list):
        return [_computed(build, each) for each in given]
    return given.compute(build) if isinstance(given, Scores) else given
