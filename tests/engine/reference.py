"""Slow, plain float64 versions of the kernels. Maps are (channels, rows, columns)."""

import math

import numpy as np

erf = np.vectorize(math.erf)


def gelu(x):
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def amplitude_features(csi, scaling="standardized", remove_gain=False):
    amplitude = np.abs(csi.astype(np.complex128))
    if remove_gain:
        rms = np.sqrt((amplitude**2).mean(-1, keepdims=True))
        amplitude = np.maximum(amplitude / np.where(rms > 0, rms, 1), 0.01)
    if scaling == "linear":
        return amplitude
    logs = np.log(amplitude + (0 if remove_gain else 1e-6))
    if scaling == "log":
        return logs
    logs -= logs.mean(-2, keepdims=True)
    return logs if scaling == "centered" else logs / (logs.std(-2, keepdims=True) + 1e-6)


def phase_steps(csi, columns):
    columns, csi = list(columns), csi.astype(np.complex128)
    products = np.zeros((*csi.shape[:-1], len(columns)), complex)
    for place, column in enumerate(columns):
        if (partner := (column + 8) % csi.shape[-1]) in columns[place + 1 : place + 9]:
            a, b = csi[..., column], csi[..., partner]
            products[..., place] = b * a.conj() / (abs(a) ** 2 + abs(b) ** 2 + 1e-30)
    total = products.sum(-1, keepdims=True)
    return 2 * (products * total.conj()).imag / np.sqrt(abs(total) ** 2 + 1e-6)


def gate_weights(maps, w1, b1, w2, b2):
    return 1 / (1 + np.exp(-(w2 @ gelu(w1 @ maps.mean((0, 2)) + b1) + b2)))


def average_pool(maps, radius):
    pooled = np.empty(maps.shape)
    for row, column in np.ndindex(maps.shape[1:]):
        near = [slice(max(at - radius, 0), at + radius + 1) for at in (row, column)]
        pooled[:, row, column] = maps[:, near[0], near[1]].mean((1, 2))
    return pooled


def on_grid(stage, name, values):
    if f"{name}.scale" not in stage.numbers:
        return values
    scale, zero = stage.numbers[f"{name}.scale"], stage.numbers[f"{name}.zero_point"]
    return np.floor(values / scale + 0.5).clip(-zero, 127 - zero) * scale


def weights(stage, name):
    scale = stage.arrays.get(f"{name}.weight_scale", np.ones(1))
    return stage.arrays[f"{name}.weight"].astype(np.float64) * scale[:, None, None]


def bias(stage, name):
    return stage.arrays[f"{name}.bias"][:, None, None]


def windows(maps, stride=(1, 1)):
    """(channels, rows, columns, 3, 3), padded by one."""
    padded = np.pad(maps, ((0, 0), (1, 1), (1, 1)))
    view = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    return view[:, :: stride[0], :: stride[1]]


def layer_norm(stage, name, maps):
    standardized = (maps - maps.mean(0)) / np.sqrt(maps.var(0) + 1e-5)
    return standardized * stage.arrays[f"{name}.weight"][:, None, None] + bias(stage, name)


def stem(stage, maps):
    for name in ("first", "second"):
        kernel = weights(stage, name)
        if name == "first":
            kernel = kernel.reshape(len(kernel), -1, 3, 4)[..., :3]
        else:
            kernel = kernel.reshape(len(kernel), 3, 3, -1).transpose(0, 3, 1, 2)[:, : len(maps)]
        stride = [stage.numbers[f"{name}.{axis}_stride"] for axis in ("row", "column")]
        sums = np.tensordot(kernel, windows(maps, stride), ((1, 2, 3), (0, 3, 4)))
        maps = gelu(sums + bias(stage, name))
    return maps


def quantize_rows(stage, maps):
    return maps


def temporal_gate(stage, maps):
    names = ("reduce.weight", "reduce.bias", "expand.weight", "expand.bias")
    return gate_weights(maps, *(stage.arrays[name] for name in names))[None, :, None]


def patch_embedding(stage, maps, gate, after_stem):
    height, width = stage.numbers["patch_rows"], stage.numbers["patch_columns"]
    tokens = stage.arrays["position"].transpose(2, 0, 1).astype(np.float64)
    _, rows, columns = tokens.shape
    for line in range(height):
        kernel = weights(stage, f"row{line}")
        if after_stem:
            kernel = kernel.reshape(len(kernel), width, -1).transpose(0, 2, 1)[:, : len(maps)]
        chosen = slice(line, rows * height, height)
        patches = maps[:, chosen, : columns * width].reshape(len(maps), rows, columns, width)
        sums = np.tensordot(kernel, patches, ((1, 2), (0, 3)))
        tokens += sums * (1 if gate is None else gate[:, chosen])
    return tokens


def pool_mixer(stage, maps):
    return average_pool(maps, stage.numbers["radius"])


def channel_mlp(stage, maps):
    def pointwise(name, values):
        rounded = on_grid(stage, f"{name}.input", values)
        return np.tensordot(weights(stage, name)[:, 0], rounded, 1) + bias(stage, name)

    hidden = pointwise("expand", layer_norm(stage, "norm", maps))
    hidden = np.einsum("chwij,ijc->chw", windows(hidden), stage.arrays["depthwise.weight"])
    hidden += bias(stage, "depthwise")
    return maps + pointwise("project", hidden * (hidden + 3).clip(0, 6) / 6)


def head(stage, maps):
    pooled = layer_norm(stage, "token_norm", maps).mean((1, 2), keepdims=True)
    normalized = layer_norm(stage, "norm", pooled).ravel()
    return (stage.arrays["linear.weight"] @ normalized + stage.arrays["linear.bias"])[None, :, None]


def antenna_ratios(csi, partners):
    a = csi.astype(np.complex128)
    a /= np.sqrt((abs(a) ** 2).mean((-2, -1), keepdims=True))
    b = a[..., partners, :, :]
    products, total = a * b.conj(), abs(a) ** 2 + abs(b) ** 2 + 1e-6
    usual = np.exp(1j * np.angle(products.sum(-2, keepdims=True)))
    parts = abs(a) ** 2 - abs(b) ** 2, 2 * (products / usual).imag
    return np.concatenate([part / total for part in parts], -3)


def band_means(stage, values, prefix=""):
    first, width, count = (stage.numbers[prefix + name] for name in ("first", "width", "count"))
    kept = values[..., first : first + width * count]
    return kept.reshape(*kept.shape[:-1], count, width).mean(-1)


def band_features(stage, csi):
    planes = amplitude_features(csi, "log", remove_gain=True)
    if stage.numbers["phase_steps"]:
        planes = np.concatenate([planes, phase_steps(csi, range(csi.shape[-1]))])
    if "partners" in stage.arrays:
        planes = np.concatenate([planes, antenna_ratios(csi, stage.arrays["partners"].astype(int))])
    return band_means(stage, planes).swapaxes(1, 2)


def motion_frames(stage, bands):
    n, packets = stage.numbers, bands.shape[-1]

    def shifted(x, by):
        return x[..., (np.arange(packets) + by).clip(0, packets - 1)]

    def frames(x):
        return (
            x[..., : packets // n["hop"] * n["hop"]]
            .reshape(*x.shape[:2], packets // n["hop"], n["hop"])
            .mean(-1)
        )

    def transform(smooth, partner):
        """Log energy, persistence and direction."""
        found = []
        for lag in 2 ** np.arange(n["scales"]):
            earlier, later = shifted(smooth, -((lag + 1) // 2)), shifted(smooth, lag // 2)
            change, smooth = later - earlier, (later + earlier) / 2
            energy = (change**2).mean(1) + n["noise_floor"]
            before = shifted(change, -max(lag // 2, 1))
            both = energy + shifted(energy, -max(lag // 2, 1))
            low, high = np.s_[:, :-partner], np.s_[:, partner:]
            travel = (before[low] * change[high] - before[high] * change[low]).sum(1)
            travel /= max(smooth.shape[1] - partner, 1)
            found.append([np.log(energy), (before * change).mean(1) / both, travel / both])
        return map(frames, np.transpose(found, (1, 2, 0, 3)))

    mixing = stage.arrays.get("mixing")
    if mixing is not None:
        bands, steps = np.split(bands, 2)
    courses, partner = bands, 1
    if n["antenna_ratios"]:
        bands, *parts = np.split(bands, 3)
        courses, partner = np.concatenate(parts, 1), bands.shape[1]
    logs, *turn = transform(courses, partner)
    if mixing is not None:
        _, *turn = transform(mixing @ np.concatenate([bands, steps], 1), len(mixing) // 2)
    turn = [kind[:, : n["directed_scales"]] * n["turn_gain"] for kind in turn]
    level = (logs - n["usual_log_energy"]) * n["energy_gain"]
    contrast = level - level.mean(-1, keepdims=True)
    contrast /= level.std(-1, keepdims=True) + n["least_spread"]
    shape = (frames(bands) - frames(bands).mean(-1, keepdims=True)) * n["shape_gain"]
    kinds = *turn, level, contrast, shape / np.sqrt(1 + abs(shape))
    return np.concatenate([kind.reshape(-1, 1, level.shape[-1]) for kind in kinds])


def towers(stage, frames):
    n, votes = stage.numbers, []
    for tower in range(n["count"]):
        x = frames[n[f"{tower}.first_channel"] :, 0][: n[f"{tower}.channels"]]
        for name in (f"{tower}.{layer}" for layer in range(n[f"{tower}.depth"])):
            radius, kernel = n[f"{name}.radius"], weights(stage, name)
            kernel = kernel.reshape(len(kernel), 2 * radius + 1, -1)[..., : len(x)]
            padded = np.pad(on_grid(stage, f"{name}.input", x), ((0, 0), (radius, radius)))
            near = np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, 1)
            sums = np.einsum("okc,ctk->ot", kernel, near[:, :: n[f"{name}.stride"]])
            x = np.maximum(sums + bias(stage, name)[:, 0], 0)
        pooled = np.concatenate([x.mean(1), x.max(1)])
        votes.append(
            stage.arrays[f"{tower}.head.weight"] @ pooled + stage.arrays[f"{tower}.head.bias"]
        )
    return np.mean(votes, 0)[None, :, None]


def band_spectra(stage, courses):
    for _ in range(stage.numbers["octaves"]):
        yield np.log((np.diff(courses) ** 2).mean(1) + stage.numbers["noise_floor"])
        courses = (courses[:, :-1:2] + courses[:, 1::2]) / 2


def site_vote(stage, logits, embedding, bands, frames, first_stage, csi):
    """Returns the logits, and the measures that become the embedding."""
    n, arrays = first_stage.numbers, stage.arrays
    logs = amplitude_features(csi, "log", remove_gain=True)[:, :: n["profile.stride"]]
    static, swings = (band_means(first_stage, x, "profile.") for x in (logs.mean(1), logs.std(1)))

    def vote(name, x):
        point = arrays[f"{name}.whitening"] @ (x - arrays[f"{name}.origin"])
        distances = np.sqrt(((arrays[f"{name}.exemplars"] - point) ** 2).sum(1) + 1e-3)
        return arrays[f"{name}.weights"] @ (1 + distances / 4) ** -4, distances.min()

    total, says, motions, familiarities = logits.ravel().copy(), 1, [], []
    of_towers = np.split(embedding, stage.numbers["towers"])
    votes = [vote(f"embedding.{tower}", x)[0] for tower, x in enumerate(of_towers)]
    total += stage.numbers["embedding_weight"] * np.mean(votes, 0)
    for receiver, channels in enumerate(arrays["channels"].astype(int)):
        own, swing = frames[channels, 0], np.log(swings[receiver] + n["profile.least_swing"])
        of_static, nearest = vote(f"static.{receiver}", static[receiver])
        motion = swing, own.mean(1), own.std(1), *band_spectra(stage, bands[receiver])
        of_motion, _ = vote(f"motion.{receiver}", np.hstack(motion))
        motions += motion
        familiarities.append(min(arrays["reach"][receiver] / nearest, 1))
        say = familiarities[-1] ** 8 / len(csi)
        total += say * stage.numbers["static_weight"] * of_static
        total += say * stage.numbers["motion_weight"] * of_motion
        says += say * stage.numbers["votes_of_site"]
    return (total / says)[None, :, None], np.hstack(
        [embedding, *motions, *static, np.mean(familiarities)]
    )


def adaptation(stage, logits, measures, edges):
    """Returns the logits and the gate. `edges` divide the measures into their three parts."""
    arrays = stage.arrays
    offsets = arrays["points"] - (measures - arrays["origin"]) * arrays["scales"]
    distances = [np.sqrt((part**2).sum(1) + 1e-3) for part in np.split(offsets, edges, axis=1)]
    *scores, gate = arrays["weights"] @ (1 + np.hstack(distances) / 4) ** -4 + arrays["biases"]
    votes, detectors = np.split(scores, [len(logits)])
    gate = np.clip(gate, 0, 1)
    known = gate * (stage.numbers["say"] * logits + votes) + (1 - gate) * logits
    return np.r_[known, known.max() + detectors], gate
