"""MotionNet as engine stages."""

from functools import partial

import torch
from torch import nn

from csi_edge.export.native.graph.builder import Builder
from csi_edge.export.native.graph.operators.arithmetic import relu
from csi_edge.export.native.graph.operators.products import convolution, linear
from csi_edge.export.native.graph.operators.reductions import reduce
from csi_edge.export.native.graph.program import Value
from csi_edge.export.native.graph.tail import tail_stages
from csi_edge.export.native.layers import floats, fold_norm
from csi_edge.export.native.quantize import Floats
from csi_edge.models import motion_frames, site_vote
from csi_edge.models.motionnet import Ensemble, MotionNet, Tower
from csi_edge.runtime.native_file import Stage


def motionnet_stages(
    network: MotionNet, shape: tuple[int, int, int], calibration: Floats | None
) -> tuple[list[Stage], list[str]]:
    """With the layer of each general stage."""
    ensemble = network.ensemble
    features = torch.zeros(1, *shape) if calibration is None else torch.tensor(calibration)
    frames = torch.cat([ensemble.frames(network.bands(one[None])) for one in features])
    towers = tail_stages(partial(_ensemble, ensemble), frames, calibration is not None)
    stages = [
        Stage("band_features", _band_numbers(network.bands), {}),
        ensemble.frames.stage(),
        *towers,
    ]
    if (site := network.site) is not None:
        stages[0].numbers.update(_band_numbers(site.bands, "profile."))
        stages[0].numbers["profile.receivers"] = site.receivers
        stages[0].numbers["profile.stride"] = site.stride
        stages[0].numbers["profile.least_swing"] = site_vote.LEAST_SWING
        stages.append(_site_stage(site))
    return stages, ["", "", *["towers"] * len(towers)]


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


def _ensemble(ensemble: Ensemble, build: Builder, frames: Value) -> tuple[Value, Value]:
    votes, embeddings = [], []
    for tower in ensemble.towers:
        assert isinstance(tower, Tower)
        x = frames.at(frames.index[:, tower.view.start : tower.view.stop])
        for layer in tower.layers:
            assert isinstance(layer, nn.Sequential)
            conv, norm, _ = layer
            assert isinstance(conv, nn.Conv2d)
            geometry = conv.stride, tuple(map(int, conv.padding)), conv.dilation
            x = relu(build, convolution(build, x, *fold_norm(conv, norm), *geometry, False, (), 1))
        pooled = build.concatenate([reduce(kind, build, x, (2, 3)) for kind in ("mean", "max")], 1)
        votes.append(linear(build, pooled, tower.head.weight, tower.head.bias))
        embeddings.append(pooled)
    return reduce("mean", build, build.concatenate(votes, 0), 0), build.concatenate(embeddings, 1)
