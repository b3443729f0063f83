"""Whether the gaps in a recording hide too much of a motion, for a model that takes each whole."""

import numpy as np
from numpy.typing import NDArray

from csi_edge._streams import MotionMeter
from csi_edge.features.spec import MeterSettings, Segmentation
from csi_edge.streams.timing import MIN_MOTION_COVERAGE, Rows

MOTION_MISSED = "too many packets are missing"


def misses_motion(
    rows: Rows, measured: NDArray[np.bool_], meter: MeterSettings, motions: Segmentation
) -> bool:
    """`rows` is (receivers, ticks, subcarriers), and `measured` has a flag for each tick.

    A gap next to the motion may hide its start or its end, so it counts as a part of it. Where
    nothing is seen to move, any gap may hide the motion.
    """
    measure = MotionMeter(meter.columns, meter.lag, meter.smoothing).push
    levels = np.array(measure(np.ascontiguousarray(rows[:, :: meter.step])))
    moving = np.flatnonzero(levels > motions.threshold) * meter.step - meter.delay
    if len(moving):
        heard, reach = np.flatnonzero(measured), motions.pause + meter.delay
        first = heard[heard <= moving[0] - reach].max(initial=0)
        last = heard[heard >= moving[-1] + reach].min(initial=len(measured))
        measured = measured[first : last + 1]
    return bool(measured.mean() < MIN_MOTION_COVERAGE)
