import numpy as np

from csi_edge.features.store import as_complex
from csi_edge.formats.subcarriers import usable


def live_columns(tracks):
    stream = tracks[0].stream
    level = np.median(
        [
            np.median(np.abs(as_complex(t.take(np.arange(0, len(t), max(1, len(t) // 32))))), 0)
            for t in tracks
        ],
        0,
    )
    keep = usable(stream) & (level > 0.15 * np.percentile(level[usable(stream)], 90))
    return tuple(int(c) for c in np.argsort(stream.tones, kind="stable") if keep[c])


def standard_data_columns(stream):
    return tuple(np.flatnonzero(usable(stream)).tolist())
