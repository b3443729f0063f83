"""MotionNet as engine stages."""

import torch
from torch import nn

from csi_edge.export.native.layers import LayerWriter, add_floats, floats, fold_norm, lines
from csi_edge.models import motion_frames, site_vote
from csi_edge.models.motionnet import MotionNet, Tower
from csi_edge.runtime.native_file import Stage


def motionnet_stages(network: MotionNet, writer: LayerWriter) -> list[Stage]:
    bands, ensemble = network.bands, network.ensemble
    towers = Stage("towers", {"count": len(ensemble.towers)}, {})
    for index, tower in enumerate(ensemble.towers):
        assert isinstance(tower, Tower)
        _add_tower(towers, str(index), tower, writer)
    stages = [
        Stage("band_features", _band_numbers(bands), {}),
        ensemble.frames.stage(),
        towers,
    ]
    if (site := network.site) is not None:
        stages[0].numbers.update(_band_numbers(site.bands, "profile."))
        stages[0].numbers["profile.receivers"] = site.receivers
        stages[0].numbers["profile.stride"] = site.stride
        stages[0].numbers["profile.least_swing"] = site_vote.LEAST_SWING
        stages.append(_site_stage(site))
    return stages


def _band_numbers(bands: motion_frames.Bands, prefix: str = "") -> dict[str, float]:
    return {prefix + name: getattr(bands, name) for name in ("first", "width", "count")}


def _site_stage(site: site_vote.SiteVote) -> Stage:
    channels = site.by_receiver(torch.arange(site.kinds[-1].stop)[None])[0]
    arrays = {name: floats(buffer) for name, buffer in site.named_buffers()}
    numbers = {
        "towers": len(site.embedding),
        "votes_of_site": site_vote.VOTES_OF_SITE,
        "embedding_weight": site_vote.EMBEDDING_WEIGHT,
        "static_weight": site_vote.STATIC_WEIGHT,
        "motion_weight": site_vote.MOTION_WEIGHT,
        "octaves": site.octaves,
        "noise_floor": motion_frames.NOISE_FLOOR,
    }
    return Stage("site_vote", numbers, {**arrays, "channels": floats(channels)})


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
