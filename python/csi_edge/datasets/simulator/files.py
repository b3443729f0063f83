"""Simulated recordings as Nexmon pcaps, with a manifest of their labels."""

import csv
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from csi_edge.datasets.simulator.faults import Fault
from csi_edge.datasets.simulator.folder import MANIFEST, replacing_simulation
from csi_edge.datasets.simulator.radio import BANDS, TRANSMITTER, Block
from csi_edge.datasets.simulator.scenes import BLOCK_FRAMES, PLACEMENTS, Shift, recordings
from csi_edge.datasets.simulator.settings import Setup
from csi_edge.errors import InputError
from csi_edge.formats.writer import PcapWriter, encode_frames, encode_payloads

SHIFT_FILE = "shift.pcap"
_SHIFT_COLUMNS = (
    "file",
    "label",
    "start",
    "stop",
    "speed",
    "placement",
    "fault",
    "fault_at",
    "fault_size",
)


def write_dataset(
    folder: str | Path,
    setup: Setup,
    per_class: int,
    seed: int = 0,
    placements: int = PLACEMENTS,
    overwrite: bool = False,
) -> Path:
    """Write `<label>/<label>_<take>.pcap` for every recording, and return the folder."""
    takes = recordings(setup, per_class, seed, placements)
    count = per_class * len(setup.labels)
    about = {"setup": asdict(setup), "per_class": per_class, "seed": seed, "placements": placements}
    rows: list[Sequence[object]] = [("file", "label", "speed", "placement")]
    with replacing_simulation(Path(folder), about, overwrite) as staging:
        _check_space(staging, setup, count * setup.shape[1])
        for take in tqdm(takes, "simulating", count, leave=False, unit="recording", disable=None):
            label = take.event.label
            name = f"{label}/{label}_{take.take:03d}.pcap"
            _write_pcap(staging / name, setup, [take.block])
            rows.append((name, label, take.event.speed, take.placement))
        _write_manifest(staging, rows)
    return Path(folder)


def write_shift(folder: str | Path, shift: Shift, overwrite: bool = False) -> Path:
    """Write one long pcap and the true events as its segments, and return the pcap's path."""
    with replacing_simulation(Path(folder), asdict(shift), overwrite) as staging:
        _check_space(staging, shift.setup, shift.frames)
        count = -(-shift.frames // BLOCK_FRAMES)
        blocks = tqdm(shift.blocks(), "simulating", count, leave=False, unit="block", disable=None)
        _write_pcap(staging / SHIFT_FILE, shift.setup, blocks)
        rows: list[Sequence[object]] = [_SHIFT_COLUMNS]
        for (label, start, stop, speed), fault in shift.cycles():
            times = f"{start:.3f}", f"{stop:.3f}"
            truth = fault or Fault("none")
            rows.append((SHIFT_FILE, label, *times, speed, shift.placement, *truth))
        _write_manifest(
            staging, rows if shift.faults else (row[: -len(Fault._fields)] for row in rows)
        )
    return Path(folder) / SHIFT_FILE


def _write_pcap(path: Path, setup: Setup, blocks: Iterable[Block]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for block in blocks:
            frames = [
                encode_frames(payloads, address)
                for payloads, address in zip(
                    block_payloads(setup, block), setup.addresses, strict=True
                )
            ]
            order = np.argsort(block.time_ns, axis=None, kind="stable")
            order = order[block.heard.ravel()[order]]
            writer.write_many(np.concatenate(frames)[order], block.time_ns.ravel()[order])


def block_payloads(setup: Setup, block: Block) -> list[NDArray[np.uint8]]:
    """Each receiver's Nexmon datagrams, (frames, bytes), the lost ones too."""
    numbers = (block.first_frame + np.arange(block.time_ns.shape[1])) % 4096
    return [
        encode_payloads(
            samples,
            transmitter=TRANSMITTER,
            rssi=rssi,
            sequence=(numbers << 4).astype(np.uint16),
            chanspec=BANDS[setup.bandwidth_mhz].chanspec,
        )
        for samples, rssi in zip(block.samples, block.rssi, strict=True)
    ]


def block_packets(setup: Setup, block: Block) -> list[tuple[str, int, bytes]]:
    """The datagrams in their order of arrival, as (receiver, time in ns, payload)."""
    receivers = zip(setup.addresses, block.time_ns, block_payloads(setup, block), strict=True)
    packets = [
        (address, time_ns, payload.tobytes())
        for address, times, payloads in receivers
        for time_ns, payload in zip(times.tolist(), payloads, strict=True)
    ]
    return sorted(compress(packets, block.heard.flat), key=lambda packet: packet[1])


def _write_manifest(folder: Path, rows: Iterable[Sequence[object]]) -> None:
    with (folder / MANIFEST).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def _check_space(folder: Path, setup: Setup, frames: int) -> None:
    needed = frames * setup.receivers * (76 + 4 * setup.shape[2])
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{folder.parent}: this needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free"
        )
