"""Reading speed and memory, beside the tools that people use today. The input is random samples.

python -m benchmarks.read [--large] [--json]
"""

import argparse
import gzip
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import csiread
import numpy as np
import pandas
from matplotlib.figure import Figure
from numpy.typing import NDArray

import csi_edge
from csi_edge.cli.output import print_json, print_table
from csi_edge.formats import Stream
from csi_edge.formats.nexmon import PacketDecoder
from csi_edge.formats.subcarriers import fft_tones
from csi_edge.formats.writer import PcapWriter, encode_frames, encode_payloads
from csi_edge.plot import heatmap, spectrogram
from tests.formats import card_records

PACKETS = 100_000
SMALL_FILES, SMALL_PACKETS = 2000, 150
LARGE_BYTES = 1 << 30
MIN_SPEEDUP = 4
MAX_LARGE_MB = 300

Reader = Callable[[Path], object]
Row = dict[str, Any]

_READ = "import csi_edge, sys; csi_edge.read(sys.argv[1])"
_CSIREAD = "import csiread, sys; csiread.Nexmon(sys.argv[1], '43455c0', 80, False).read()"
_INFO = "import sys; from csi_edge.cli.commands import info; assert info(sys.argv[1:]) == 0"
# The peak that getrusage reports would include this process's, from before the exec.
_PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def samples(packets: int, width: int = 256, limit: int = 2000, seed: int = 0) -> NDArray[np.int16]:
    generator = np.random.default_rng(packets + seed)
    return generator.integers(-limit, limit, (packets, width, 2), np.int16)


def as_complex(pairs: NDArray[np.int16]) -> NDArray[np.complex128]:
    return pairs.astype(float).view(complex)[..., 0]


def write_pcap(
    path: Path, packets: int, width: int = 256, chip_code: int = 101, seed: int = 0
) -> None:
    payloads = encode_payloads(samples(min(packets, 10_000), width, seed=seed))
    payloads[:, 16] = chip_code
    frames = encode_frames(payloads)
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for first in range(0, packets, len(frames)):
            numbers = np.arange(first, min(first + len(frames), packets))
            writer.write_many(frames[: len(numbers)], (170 * 10**9 + numbers) * 10**7)


def write_dat(path: Path) -> None:
    payloads = encode_payloads(samples(1800))
    packets = {17 * 10**17 + n * 33_000_000: row.tobytes() for n, row in enumerate(payloads)}
    path.write_bytes(pickle.dumps({"192.168.50.111": packets}, protocol=4))


def write_cmplx(path: Path) -> None:
    sniffers = [
        {
            "collector_ip": f"192.168.50.{host}",
            "time_stamp_ns": np.arange(360) * 33_000_000,
            "complex_csi": as_complex(samples(360)),
            "RSS": np.full((360, 1), -50, np.int8),
        }
        for host in (111, 245)
    ]
    path.write_bytes(pickle.dumps(sniffers, protocol=4))


def write_robomnist(path: Path) -> None:
    table = [list(map(str, row)) for row in as_complex(samples(450)).tolist()]
    times = list(range(0, 450 * 33_000_000, 33_000_000))
    modules = [
        {"module_number": number, "time_stamp_ns": times, "RSS": [-50] * 450, "complex_csi": table}
        for number in (1, 2, 3)
    ]
    path.write_text(json.dumps(modules))


def write_esp32(path: Path, packets: int = 10_000, seed: int = 0) -> None:
    start = "CSI_DATA,AP,02:00:00:00:00:01,-73,11,1,0,0,1,1,0,0,0,0,-93,0,6,0"
    with path.open("w") as file:
        for n, row in enumerate(samples(packets, 64, 40, seed).reshape(-1, 128).tolist()):
            print(f"{start},{n * 10_000},0,101,0,0,{n / 100},128,[", end="", file=file)
            print(*row, "]", file=file)


def write_matrix(path: Path) -> None:
    np.savetxt(path, np.abs(as_complex(samples(5000, 56))), "%.4f", ",")


def write_rows(header: str, row: Callable[[int, list[int]], str]) -> Callable[[Path], object]:
    """20,000 packets of an ESP32's 128 parts."""

    def write(path: Path) -> None:
        parts = samples(20_000, 64, 40).reshape(-1, 128).tolist()
        path.write_text(header + "".join(f"{row(n, each)}\n" for n, each in enumerate(parts)))

    return write


def pandas_lists(path: Path) -> object:
    return np.array([json.loads(cell) for cell in pandas.read_csv(path, parse_dates=[0]).csi])


def card_log(
    record: Callable[..., bytes], shape: tuple[int, int, int], packets: int, **fields: Any
) -> Callable[[Path], object]:
    records = [record(card_records.random_csi(*shape, n), n, **fields) for n in range(10)]
    return lambda path: path.write_bytes(b"".join(records) * (packets // 10))


def csiread_intel(streams: int) -> Reader:
    return lambda path: csiread.Intel(str(path), 3, streams, if_report=False).read()


def csiread_picoscenes(*shape: int) -> Reader:
    return lambda path: csiread.Picoscenes(str(path), {"CSI": shape}, if_report=False).read()


def numpy_feitcsi(path: Path) -> object:
    """csiread has no reader for it. This one takes every record to be like the first."""
    records = np.fromfile(path, [("header", "V272"), ("parts", "<i2", (2, 484))])
    return records["parts"].astype(np.float32).view(np.complex64)


def csiread_nexmon(chip: str, bandwidth: int) -> Reader:
    return lambda path: csiread.Nexmon(str(path), chip, bandwidth, if_report=False).read()


def csiread_esp32(path: Path) -> object:
    return csiread.ESP32(str(path), if_report=False).read()


def unpickle_dat(path: Path) -> object:
    return [
        as_complex(
            np.stack([np.frombuffer(p, np.int16, offset=18) for p in packets.values()]).reshape(
                -1, 256, 2
            )
        )
        for packets in pickle.loads(path.read_bytes()).values()
    ]


def load_json(path: Path) -> object:
    modules = json.loads(path.read_bytes())
    return [np.array([list(map(complex, row)) for row in m["complex_csi"]]) for m in modules]


CASES: dict[str, tuple[Callable[[Path], object], str, Reader]] = {
    "pcap, 100,000 x 256": (
        lambda path: write_pcap(path, PACKETS),
        "csiread",
        csiread_nexmon("43455c0", 80),
    ),
    "pcap, 500 x 256": (
        lambda path: write_pcap(path, 500),
        "csiread",
        csiread_nexmon("43455c0", 80),
    ),
    "pcap, 50,000 x 64": (
        lambda path: write_pcap(path, 50_000, 64),
        "csiread",
        csiread_nexmon("43455c0", 20),
    ),
    "pcap, packed floats, 10,000 x 256": (
        lambda path: write_pcap(path, 10_000, chip_code=106),
        "csiread",
        csiread_nexmon("4366c0", 80),
    ),
    "Intel 5300, 20,000 x 3 x 2": (
        card_log(card_records.intel, (3, 2, 30), 20_000),
        "csiread",
        csiread_intel(2),
    ),
    "Atheros, 10,000 x 3 x 2": (
        card_log(card_records.atheros, (3, 2, 56), 10_000),
        "csiread",
        lambda path: csiread.Atheros(str(path), 3, 2, if_report=False).read(),
    ),
    "PicoScenes 5300, 20,000 x 3": (
        card_log(card_records.picoscenes, (3, 1, 30), 20_000),
        "csiread",
        csiread_picoscenes(30, 3, 1),
    ),
    "PicoScenes AX200, 5,000 x 2 x 242": (
        card_log(
            card_records.picoscenes, (2, 1, 242), 5000, chip="ax200", version=3, mhz=20, is_he=True
        ),
        "csiread",
        csiread_picoscenes(242, 2, 1),
    ),
    "FeitCSI, 10,000 x 2 x 242": (
        card_log(card_records.feitcsi, (2, 1, 242), 10_000),
        "np.fromfile",
        numpy_feitcsi,
    ),
    "dat, 1,800 x 256": (write_dat, "pickle + NumPy", unpickle_dat),
    "cmplx, 2 x 360 x 256": (write_cmplx, "pickle", lambda path: pickle.loads(path.read_bytes())),
    "RoboMNIST, 3 x 450 x 256": (write_robomnist, "json + complex", load_json),
    "ESP32, 10,000 x 64": (write_esp32, "csiread", csiread_esp32),
    "CSV, 5,000 x 56": (write_matrix, "np.loadtxt", lambda path: np.loadtxt(path, delimiter=",")),
    "CSV with senders and a label, 20,000 x 128": (
        write_rows(
            f"time,mac,{','.join(f'csi_{n}' for n in range(128))},label\n",
            lambda n, parts: f"{1.7e9 + n / 100},02:00:00:00:00:0{n % 3},{str(parts)[1:-1]},walk",
        ),
        "pandas",
        pandas.read_csv,
    ),
    "CSV with dates and lists, 20,000 x 128": (
        write_rows(
            "timestamp,csi\n",
            lambda n, parts: f'2025-03-14T09:{n // 6000:02}:{n % 6000 / 100:06.3f},"{parts}"',
        ),
        "pandas + json",
        pandas_lists,
    ),
    "JSON lines, 20,000 x 128": (
        write_rows("", lambda n, parts: json.dumps({"ts": 1.7e9 + n / 100, "csi": parts})),
        "json + NumPy",
        lambda path: np.array([json.loads(row)["csi"] for row in path.read_text().splitlines()]),
    ),
}


def best_ms(readers: list[Reader], path: Path, rounds: int) -> list[float]:
    """CPU time, page faults included. Interleaved, so that both meet the same machine."""
    best = [float("inf")] * len(readers)
    for _ in range(rounds):
        for index, reader in enumerate(readers):
            start = time.process_time()
            reader(path)
            best[index] = min(best[index], 1e3 * (time.process_time() - start))
    return best


def peak_mb(code: str, path: Path, piped: bool = False) -> float:
    with path.open("rb") as file:
        command = [sys.executable, "-c", code + _PEAK, "-" if piped else str(path)]
        done = subprocess.run(command, stdin=file, stdout=subprocess.PIPE, check=True)
    return int(done.stdout.split()[-1]) * 1024 / 1e6


def time_formats(path: Path, rounds: int) -> list[Row]:
    rows = []
    for name, (write, peer_name, peer) in CASES.items():
        write(path)
        rows.append(as_row(name, peer_name, *best_ms([csi_edge.read, peer], path, rounds)))
    return rows


def write_small_intel(path: Path) -> None:
    """At 100 packets a second. The last packet, by which copies are found, is this file's own."""
    last = card_records.random_csi(3, 1, 30, SMALL_PACKETS + int(path.name))
    path.write_bytes(_first_intel_packets() + card_records.intel(last, 10_000 * SMALL_PACKETS))


@cache
def _first_intel_packets() -> bytes:
    rows = (card_records.random_csi(3, 1, 30, n) for n in range(SMALL_PACKETS - 1))
    return b"".join(card_records.intel(csi, 10_000 * n) for n, csi in enumerate(rows))


def write_small_pcap(path: Path) -> None:
    write_pcap(path, SMALL_PACKETS, 64, seed=int(path.name))


SMALL_CASES: dict[str, tuple[Callable[[Path], object], Reader]] = {
    "pcap": (write_small_pcap, csiread_nexmon("43455c0", 20)),
    "Intel 5300": (write_small_intel, csiread_intel(1)),
    "Intel 5300, copies of a log whose clock keeps going back": (
        card_log(card_records.intel, (3, 1, 30), SMALL_PACKETS),
        csiread_intel(1),
    ),
    "ESP32": (lambda path: write_esp32(path, SMALL_PACKETS, int(path.name)), csiread_esp32),
}


def time_small_files(folder: Path, rounds: int) -> list[Row]:
    def each_file(reader: Reader) -> Reader:
        return lambda folder: deque(map(reader, folder.glob("*/*")), maxlen=0)

    for label in "ab":
        (folder / label).mkdir(parents=True)
    rows = []
    for name, (write, peer) in SMALL_CASES.items():
        for number in range(SMALL_FILES):
            write(folder / "ab"[number % 2] / str(number))
        readers = [each_file(csi_edge.read), each_file(peer), csi_edge.load_dataset]
        with warnings.catch_warnings(action="ignore"):  # of the copies
            read, theirs, loaded = best_ms(readers, folder, rounds)
        files = f"{SMALL_FILES:,} files of {SMALL_PACKETS} packets, {name}"
        rows.append(as_row(files, "csiread", read, theirs))
        rows.append(as_row("the same, with load_dataset", "csiread, reading only", loaded, theirs))
    return rows


def as_row(name: str, peer: str, ms: float, peer_ms: float) -> Row:
    return {"input": name, "ms": ms, "peer": peer, "peer_ms": peer_ms, "speedup": peer_ms / ms}


def live_percent_of_core(rate_hz: int = 3000, takes_per_second: int = 100) -> float:
    """Three receivers' packets, collected a hundred times a second."""
    payloads = [row.tobytes() for row in encode_payloads(samples(rate_hz))]
    decoder, start = PacketDecoder(), time.process_time()
    for number, payload in enumerate(payloads):
        decoder.add_payload(payload, number, "abc"[number % 3])
        if number % (rate_hz // takes_per_second) == 0:
            decoder.take()
    return 100 * (time.process_time() - start)


def drawing_ms() -> dict[str, float]:
    """An hour of 100 packets a second at 80 MHz, up to where matplotlib renders it."""
    csi = np.tile(as_complex(samples(1000)).astype(np.complex64), (360, 1))
    stream = Stream(csi=csi, tones=fft_tones(256), time_ns=np.arange(len(csi)) * 10**7)
    times = {}
    for picture in (heatmap, spectrogram):
        ax, start = Figure().add_subplot(), time.process_time()
        picture(stream, ax)
        times[picture.__name__] = 1e3 * (time.process_time() - start)
    return times


def large_peaks(path: Path) -> dict[str, float]:
    write_pcap(path, LARGE_BYTES // 1100)
    peaks = {
        "1 GiB, csi-info": peak_mb(_INFO, path),
        "1 GiB, csi-info on stdin": peak_mb(_INFO, path, piped=True),
    }
    packed = path.with_suffix(".gz")
    with path.open("rb") as plain, gzip.open(packed, "wb", compresslevel=0) as stored:
        shutil.copyfileobj(plain, stored)
    peaks["1 GiB, csi-info on gzip"] = peak_mb(_INFO, packed)
    packed.unlink()
    write_pcap(path, LARGE_BYTES // 332, width=64)
    return peaks | {"1 GiB at 20 MHz, csi-info": peak_mb(_INFO, path)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also measure a 1 GiB capture")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "capture"
        rows = time_formats(path, args.rounds) + time_small_files(
            path.with_name("many"), args.rounds
        )
        write_pcap(path, PACKETS)
        ours, theirs = peak_mb(_READ, path), peak_mb(_CSIREAD, path)
        large = large_peaks(path) if args.large else {}
    peaks = {"100,000 x 256, csi_edge.read": ours, "100,000 x 256, csiread": theirs, **large}
    live, drawing = live_percent_of_core(), drawing_ms()
    met = rows[0]["speedup"] >= MIN_SPEEDUP and ours <= theirs
    met = met and all(row["speedup"] >= 1 for row in rows if row["peer"] == "csiread")
    met = met and all(peak < MAX_LARGE_MB for peak in large.values())

    if args.json:
        found = {"times": rows, "peak_mb": peaks, "live_percent_of_core": live}
        print_json(found | {"drawing_ms": drawing, "met": met})
    else:
        cells = [[f"{v:.2f}" if isinstance(v, float) else v for v in row.values()] for row in rows]
        print_table(list(rows[0]), cells)
        print()
        print_table(["whole process", "peak MB"], [[name, round(mb)] for name, mb in peaks.items()])
        print(f"\ndecoding 3,000 live packets a second: {live:.2f}% of a core")
        print("drawing an hour:", ", ".join(f"{name} {ms:.0f} ms" for name, ms in drawing.items()))
        print("targets met" if met else "TARGET MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
