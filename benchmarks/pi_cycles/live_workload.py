"""Runs under qemu: one counted second of live recognition, once the model's window is full.

python -m benchmarks.pi_cycles.live_workload MODEL.csi TRAFFIC.npz RATE_HZ PREDICTIONS_PER_S
"""

import os
import sys
from itertools import pairwise
from math import ceil

import numpy as np

import csi_edge
from csi_edge.events.settings import LiveSettings
from csi_edge.live.recognizer import Datagram, Recognizer
from csi_edge.streams.timing import SECOND

_ORIGIN_NS = 1_800_000_000 * SECOND


def main(model_file: str, traffic_file: str, rate_hz: int, predictions_per_s: int) -> None:
    model, traffic = csi_edge.load(model_file), np.load(traffic_file)
    takes = dict(zip(traffic["receivers"].tolist(), traffic["payloads"], strict=True))
    recognizer = Recognizer(model, LiveSettings(sliding=True, predictions_per_s=predictions_per_s))

    def datagrams(first: int, stop: int) -> list[Datagram]:
        return [
            (receiver, _ORIGIN_NS + frame * SECOND // rate_hz, take[frame % len(take)].tobytes())
            for frame in range(first, stop)
            for receiver, take in takes.items()
        ]

    start = (ceil(model.spec.packets / (model.spec.rate_hz or rate_hz)) + 2) * rate_hz
    recognizer.feed(datagrams(0, start))
    # csi-live wakes about twice for each prediction.
    edges = np.linspace(start, start + rate_hz, 2 * predictions_per_s + 1).astype(int).tolist()
    batches = [datagrams(first, stop) for first, stop in pairwise(edges)]
    os.getppid()
    lines = [message.to_json() for batch in batches for message in recognizer.feed(batch)]
    os.getppid()
    if (made := sum('"prediction"' in line for line in lines)) < predictions_per_s - 1:
        raise SystemExit(f"only {made} predictions were made")


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
