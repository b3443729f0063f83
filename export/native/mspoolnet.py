"""MSPoolNet as engine stages."""

from functools import partial

from torch import Tensor, nn
from torch.nn.functional import pad

from csi_edge.export.native.graph.builder import Builder
from csi_edge.export.native.graph.operators.products import linear
from csi_edge.export.native.graph.operators.reductions import layer_norm, reduce
from csi_edge.export.native.graph.program import Value
from csi_edge.export.native.graph.tail import tail_stages
from csi_edge.export.native.layers import LayerWriter, add_floats, floats, fold_norm, lines
from csi_edge.export.native.quantize import Floats
from csi_edge.models.mspoolnet import MSPoolNet, PoolingBlock
from csi_edge.runtime.native_file import Stage


def mspoolnet_stages(
    network: MSPoolNet, calibration: Floats | None
) -> tuple[list[Stage], list[str]]:
    """With the layer of each general stage."""
    writer = LayerWriter(network, calibration)
    stages = [writer.features_stage(network.padding)]
    if network.settings.stem:
        stages.append(_stem(network.stem, writer))
    elif writer.int8:
        stages.append(Stage("quantize_rows", {}, {}))
    if network.gate is not None:
        stages.append(Stage("temporal_gate", {}, {}))
        add_floats(stages[-1], "reduce", network.gate.reduce)
        add_floats(stages[-1], "expand", network.gate.expand)
    stages.append(_patch_embedding(network, writer))
    for block in network.blocks:
        assert isinstance(block, PoolingBlock)
        stages.append(Stage("pool_mixer", {"radius": network.settings.mixer_kernel // 2}, {}))
        stages.append(_channel_mlp(block, writer))
    head = tail_stages(partial(_head, network), network.position, int8=False)
    return stages + head, [""] * len(stages) + ["head"] * len(head)


def _head(network: MSPoolNet, build: Builder, tokens: Value) -> tuple[Value, Value]:
    def normalized(x: Value, norm: nn.LayerNorm) -> Value:
        return layer_norm(build, x, norm.normalized_shape, norm.weight, norm.bias, norm.eps)

    each = normalized(tokens.at(tokens.index.movedim(1, -1)), network.token_norm)
    embedding = normalized(reduce("mean", build, each, (1, 2)), network.head_norm)
    return linear(build, embedding, network.head.weight, network.head.bias), embedding


def _windows(patches: Tensor) -> Tensor:
    """A strip per plane: three lines of three, each padded to four."""
    return pad(patches, (0, 1)).flatten(2)


def _pointwise(patches: Tensor) -> Tensor:
    return patches.flatten(1)[:, None]


def _patch_row(row: int, after_stem: bool, patches: Tensor) -> Tensor:
    return lines(patches[:, :, row : row + 1]) if after_stem else patches[:, :, row]


def _stem(stem: nn.Sequential, writer: LayerWriter) -> Stage:
    stage = Stage("stem", {}, {})
    first, first_norm, _, second, second_norm, _ = stem
    for name, layout, conv, norm in (
        ("first", _windows, first, first_norm),
        ("second", lines, second, second_norm),
    ):
        assert isinstance(conv, nn.Conv2d)
        writer.add_linear(stage, name, conv, layout, fold_norm(conv, norm))
        stage.numbers[f"{name}.row_stride"], stage.numbers[f"{name}.column_stride"] = conv.stride
    return stage


def _patch_embedding(network: MSPoolNet, writer: LayerWriter) -> Stage:
    embed = network.embed
    assert embed.bias is not None
    rows, columns = embed.kernel_size
    stage = Stage("patch_embedding", {"patch_rows": rows, "patch_columns": columns}, {})
    stage.arrays["position"] = floats(network.position[0].permute(1, 2, 0) + embed.bias)
    for row in range(rows):
        layout = partial(_patch_row, row, network.settings.stem)
        writer.add_linear(stage, f"row{row}", embed, layout, (embed.weight, None))
    return stage


def _channel_mlp(block: PoolingBlock, writer: LayerWriter) -> Stage:
    stage = Stage("channel_mlp", {}, {})
    add_floats(stage, "norm", block.norm)
    assert block.depthwise.bias is not None
    stage.arrays["depthwise.weight"] = floats(block.depthwise.weight[:, 0].permute(1, 2, 0))
    stage.arrays["depthwise.bias"] = floats(block.depthwise.bias)
    for name, layer in (("expand", block.expand), ("project", block.project)):
        writer.add_input_grid(stage, name, layer)
        writer.add_linear(stage, name, layer, _pointwise)
    return stage
