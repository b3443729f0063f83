"""csi-live under bad input: each case plays the same simulated shift to a fresh process.

    python -m benchmarks.live.abuse [--seconds 300] [--work DIR]

Recognition must go on, memory must stay put, and what is dropped must be counted.
"""

import argparse
import random
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.live.models import add_work_option, simulated, work_folder
from benchmarks.live.process import LiveProcess, dead_broker, stuck_browser
from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, Shift, block_packets
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.packet import Packet
from csi_edge.streams.timing import SECOND
from examples.scoring import Interval, match_events

Traffic = Callable[[list[Packet], random.Random], Iterator[bytes]]

JUMP_S = 86_400
PARTS = 20


def clean(packets: list[Packet], _: random.Random) -> Iterator[bytes]:
    sealer = Sealer()
    return (sealer.seal(packet, recorded=True) for packet in packets)


def garbage(packets: list[Packet], rng: random.Random) -> Iterator[bytes]:
    """Before each datagram: noise, noise behind each magic number, and a cut copy."""
    for datagram in clean(packets, rng):
        for start in b"", b"\x11\x11", b"CSIR\x01":
            yield start + rng.randbytes(rng.randrange(1200))
        yield datagram
        yield datagram[: rng.randrange(len(datagram))]


def duplicates(packets: list[Packet], rng: random.Random) -> Iterator[bytes]:
    return (datagram for datagram in clean(packets, rng) for _ in range(3))


def reordered(packets: list[Packet], rng: random.Random) -> Iterator[bytes]:
    """One datagram in ten is up to half a second late."""
    datagrams = list(clean(packets, rng))
    turns = [n + rng.uniform(0, 30) * (rng.random() < 0.1) for n in range(len(datagrams))]
    return (datagram for _, datagram in sorted(zip(turns, datagrams, strict=True)))


def new_senders(packets: list[Packet], rng: random.Random) -> Iterator[bytes]:
    """Five for each real packet, with valid CSI."""
    for packet, datagram in zip(packets, clean(packets, rng), strict=True):
        for _ in range(5):
            yield Sealer().seal(packet._replace(receiver=rng.randbytes(8).hex()), recorded=True)
        yield datagram


def wild_times(packets: list[Packet], rng: random.Random) -> Iterator[bytes]:
    """One packet in fifty has any time at all."""
    wild = [p._replace(time_ns=rng.randrange(2**62)) if rng.random() < 0.02 else p for p in packets]
    return clean(wild, rng)


def clock_jump(seconds: int, receivers: slice = slice(None)) -> Traffic:
    def traffic(packets: list[Packet], rng: random.Random) -> Iterator[bytes]:
        jumping = sorted({packet.receiver for packet in packets})[receivers]
        later = [
            p._replace(time_ns=p.time_ns + seconds * SECOND * (p.receiver in jumping))
            for p in packets[len(packets) // 2 :]
        ]
        return clean(packets[: len(packets) // 2] + later, rng)

    return traffic


def run_case(model: Path, shift: Shift, traffic: Traffic, *options: object) -> list[object]:
    packets = [Packet(*p) for block in shift.blocks() for p in block_packets(shift.setup, block)]
    datagrams, sizes = list(traffic(packets, random.Random(0))), []
    with LiveProcess(model, "--predictions", 3, *options) as live, ExitStack() as browsers:
        for part in range(PARTS):
            for _ in range(5 if live.web else 0):
                browsers.enter_context(stuck_browser(live.web))
                browsers.enter_context(socket.create_connection(live.web))  # it never even asks
            live.send(
                datagrams[len(datagrams) * part // PARTS : len(datagrams) * (part + 1) // PARTS]
            )
            sizes.append(live.megabytes())
        status = live.stop()
    true = [Interval(*each) for each in shift.timed_events()]
    found = [
        Interval(each["label"], each["start"] - jump, each["end"] - jump)
        for each in live.messages("event")
        for jump in [round((each["start"] - true[0].start) / JUMP_S) * JUMP_S]
    ]
    right = len(match_events(true, found))
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in status["dropped"].items())
    memory = f"{sizes[PARTS // 4]:.1f} -> {sizes[-1]:.1f}"
    return [f"{right} of {len(true)}", len(found) - right, memory, dropped or "none"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300.0, help="of the shift")
    add_work_option(parser)
    args = parser.parse_args()
    shift = Shift(Setup("digits"), args.seconds, seed=3000)
    with work_folder(args) as work, dead_broker() as broker:
        model = simulated(work / "digits", shift.setup)
        cases: dict[str, tuple[Traffic, *tuple[object, ...]]] = {
            "clean": (clean,),
            "garbage": (garbage,),
            "duplicates": (duplicates,),
            "reordered": (reordered,),
            "flood of new senders": (new_senders,),
            "wild times": (wild_times,),
            "clock set on by a day": (clock_jump(JUMP_S),),
            "clock set back by a day": (clock_jump(-JUMP_S),),
            "one receiver's clock set on": (clock_jump(JUMP_S, slice(1, 2)),),
            "dead broker": (clean, "--mqtt", broker),
            "200 stuck browsers": (clean, "--web", 0),
        }
        rows = [[name, *run_case(model, shift, *case)] for name, case in cases.items()]
    print_table(["case", "right", "false", "MB, first quarter to end"], [row[:-1] for row in rows])
    print(
        "\nDropped, as csi-live counts it:", *(f"{row[0]}: {row[-1]}" for row in rows), sep="\n  "
    )


if __name__ == "__main__":
    main()
