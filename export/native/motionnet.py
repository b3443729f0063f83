"""MotionNet as engine stages."""

from torch import nn

from csi_edge.export.native.layers import LayerWriter, add_floats, floats, fold_norm, lines
from csi_edge.models import motion_frames
from csi_edge.models.motionnet import MotionNet, Tower
from csi_edge.runtime.native_file import Stage


def motionnet_stages(network: MotionNet, writer: LayerWriter) -> list[Stage]:
    bands, ensemble = network.bands, network.ensemble
    frames: dict[str, float] = {
        "hop": ensemble.frames.hop,
        "scales": ensemble.frames.scales,
        "directed_scales": ensemble.frames.directed_scales,
        "noise_floor": motion_frames.NOISE_FLOOR,
        "usual_log_energy": motion_frames.USUAL_LOG_ENERGY,
        "energy_gain": motion_frames.ENERGY_GAIN,
        "least_spread": motion_frames.LEAST_SPREAD,
        "turn_gain": motion_frames.TURN_GAIN,
        "shape_gain": motion_frames.SHAPE_GAIN,
    }
    mixing = ensemble.frames.mixing
    towers = Stage("towers", {"count": len(ensemble.towers)}, {})
    for index, tower in enumerate(ensemble.towers):
        assert isinstance(tower, Tower)
        _add_tower(towers, str(index), tower, writer)
    return [
        Stage(
            "band_features", {"first": bands.first, "width": bands.width, "count": bands.count}, {}
        ),
        Stage("motion_frames", frames, {} if mixing is None else {"mixing": floats(mixing)}),
        towers,
    ]


def _add_tower(stage: Stage, name: str, tower: Tower, writer: LayerWriter) -> None:
    stage.numbers[f"{name}.first_channel"] = tower.view.start
    stage.numbers[f"{name}.channels"] = len(tower.view)
    stage.numbers[f"{name}.depth"] = len(tower.layers)
    for index, layer in enumerate(tower.layers):
        assert isinstance(layer, nn.Sequential)
        conv, norm, _ = layer
        assert isinstance(conv, nn.Conv2d)
        stage.numbers[f"{name}.{index}.radius"] = conv.kernel_size[1] // 2
        stage.numbers[f"{name}.{index}.stride"] = conv.stride[1]
        writer.add_input_grid(stage, f"{name}.{index}", conv)
        writer.add_linear(stage, f"{name}.{index}", conv, lines, fold_norm(conv, norm))
    add_floats(stage, f"{name}.head", tower.head)
