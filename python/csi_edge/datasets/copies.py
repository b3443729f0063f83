"""Finding the recordings that hold the same packets, whatever their files did to the values."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.features.samples import as_complex
from csi_edge.streams.mask import live_columns
from csi_edge.streams.recording import Recording
from csi_edge.streams.store import StoredStream

Moment = tuple[int, int]  # a recording's number, and a time in it
SameMoment = tuple[Moment, Moment]

_VALUES, _FEWEST_DISTINCT = 16, 8  # in a fingerprint
_DROPPED_BITS = 18  # of a float32, which leaves steps of 2 to 3%
_MOST_FINGERPRINTS = 4_000_000
_FEWEST_MATCHES = 2
_NOISE_PACKETS, _NOISE_COLUMNS = 128, 64
# The sum of the products of two unrelated noises' signs spreads by twice the root of their count.
# Among 390,000 pairs of takes from ten real data sets it stayed within 6.1 such spreads.
_SPREADS_OF_A_COPY = 9
_COMPARED_AT_ONCE = 2048


def rough_copies(recordings: Mapping[int, Recording]) -> Iterator[SameMoment]:
    """Finds recordings that start or end with the same noise, even if one was rounded."""
    streams = {number: recording.streams[0] for number, recording in recordings.items()}
    some = list(streams.values())[:: len(streams) // _VALUES + 1]
    try:
        columns = np.array(live_columns([(each.info, each.sample()) for each in some]))
    except InputError:
        return
    columns = columns[:_NOISE_COLUMNS]
    for end in (0, -1) if len(columns) > 2 else ():
        found = {number: _noise(stream, columns, end) for number, stream in streams.items()}
        # Copies have about the same contrast, so only neighbours in that order are compared.
        numbers = sorted(found, key=lambda number: found[number][0])
        step = _COMPARED_AT_ONCE // 2
        for first in range(0, max(1, len(numbers) - step), step):
            near = numbers[first : first + _COMPARED_AT_ONCE]
            signs = np.array([found[number][1] for number in near], np.float32)
            counts = np.count_nonzero(signs, axis=1)
            chance = 2 * np.sqrt(np.minimum.outer(counts, counts))
            for pair in np.argwhere(np.triu(signs @ signs.T > _SPREADS_OF_A_COPY * chance, 1)):
                one, other = ((near[at], int(streams[near[at]].time_ns[end])) for at in pair)
                yield one, other


def _noise(
    stream: StoredStream, columns: NDArray[np.intp], end: int
) -> tuple[float, NDArray[np.int8]]:
    """The contrast of the first or last packets, and the signs of their noise.

    Second differences remove the gain, the channel's shape and any motion, which are all smooth.
    """
    count = min(len(stream), _NOISE_PACKETS)
    rows = stream.take(np.arange(count) + (len(stream) - count if end else 0))
    levels = np.abs(as_complex(rows[:: -1 if end else 1, columns]))
    levels /= np.maximum(levels.mean(axis=1, keepdims=True), 1e-30)
    signs = np.zeros((_NOISE_PACKETS, len(columns) - 2), np.int8)
    signs[: max(count - 2, 0)] = np.sign(np.diff(np.diff(levels, 2, axis=0), 2, axis=1))
    return float(levels.std()), signs.ravel()


def shared_packets(recordings: Mapping[int, Recording]) -> Iterator[SameMoment]:
    """Finds clips that overlap anywhere, as long as their values were hardly rounded."""
    streams = [(number, stream) for number, each in recordings.items() for stream in each.streams]
    samples = [np.abs(as_complex(stream.sample())) for _, stream in streams[:_VALUES]]
    live = np.flatnonzero(np.any([np.ptp(sample, axis=0) for sample in samples], axis=0))
    if len(recordings) < 2 or not len(live):
        return
    columns = live[np.unique(np.linspace(0, len(live) - 1, _VALUES).astype(int))]
    thinning = 1 + sum(len(stream) for _, stream in streams) // _MOST_FINGERPRINTS
    found = [_fingerprints(stream, columns, thinning) for _, stream in streams]
    prints, times = map(np.concatenate, zip(*found, strict=True))
    owners = np.repeat([number for number, _ in streams], [len(each) for each, _ in found])
    order = np.argsort(prints, kind="stable")
    ours, theirs = order[:-1], order[1:]
    matches = (prints[ours] == prints[theirs]) & (owners[ours] != owners[theirs])
    ours, theirs = ours[matches], theirs[matches]
    pairs = owners[ours] * (max(recordings) + 1) + owners[theirs]
    _, places, counts = np.unique(pairs, return_index=True, return_counts=True)
    for place in places[counts >= _FEWEST_MATCHES]:
        a, b = ours[place], theirs[place]
        yield (int(owners[a]), int(times[a])), (int(owners[b]), int(times[b]))


def _fingerprints(
    stream: StoredStream, columns: NDArray[np.intp], thinning: int
) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Hashes of runs of three packets or a few more, and their times.

    They are taken of the ratio of one change in amplitude to the change before, roughly. So they
    stay the same when a clip loses its phase, is rounded for a text file, or is standardised.
    """
    levels = np.concatenate([np.abs(as_complex(block[:][:, columns])) for block in stream.blocks])
    fresh = np.r_[True, np.diff(levels, axis=0).any(1)]
    changes, steps = np.diff(levels[fresh], axis=0), -(-_VALUES // len(columns))
    if len(changes) <= steps:
        return np.empty(0, np.uint64), np.empty(0, np.int64)
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(changes[1:] / changes[:-1], posinf=0, neginf=0) + 0  # never -0
    bits = ratios.astype(np.float32).view(np.uint32)
    rough = (bits + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS
    values = sliding_window_view(rough, steps, axis=0).reshape(len(rough) - steps + 1, -1)
    weights = np.random.default_rng(0).integers(1 << 63, size=values.shape[1], dtype=np.uint64)
    prints = values @ weights
    # Where all columns change alike, as in a smooth signal, other packets may do the same.
    telling = np.count_nonzero(np.diff(np.sort(values), axis=1), axis=1) >= _FEWEST_DISTINCT
    kept = telling & ((prints >> 32) % thinning == 0)
    return prints[kept], stream.time_ns[fresh][: len(prints)][kept]
