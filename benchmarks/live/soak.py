"""A day of traffic through csi-live, as fast as it reads, with a dead broker and the web page.

    python -m benchmarks.live.soak [--hours 24] [--predictions 1] [--work DIR]

Ten simulated minutes of work are played over and over, with the times running on. In the middle of
each hour a receiver falls silent for a while. The page is fetched once an hour.
"""

import argparse
import time
from collections.abc import Iterator
from urllib.request import urlopen

from benchmarks.live.models import add_work_option, simulated, work_folder
from benchmarks.live.process import LiveProcess, dead_broker
from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import Setup, Shift, block_packets
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.packet import Packet
from csi_edge.streams.timing import SECOND

SHIFT = Shift(Setup("digits"), 600, seed=2000)
SHIFTS_PER_HOUR = 6
OUTAGE_PACKETS = 300


def an_hour(packets: list[tuple[str, int, bytes]], hour: int, sealer: Sealer) -> Iterator[bytes]:
    for turn in range(SHIFTS_PER_HOUR):
        later_ns = round((hour * SHIFTS_PER_HOUR + turn) * SHIFT.seconds * SECOND)
        silent = OUTAGE_PACKETS if turn == SHIFTS_PER_HOUR // 2 else 0
        for place, (receiver, time_ns, payload) in enumerate(packets):
            if place >= silent or receiver != SHIFT.setup.addresses[0]:
                yield sealer.seal(Packet(receiver, time_ns + later_ns, payload), recorded=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--predictions", type=float, default=1.0, help="a second")
    add_work_option(parser)
    args = parser.parse_args()
    packets = [each for block in SHIFT.blocks() for each in block_packets(SHIFT.setup, block)]
    sealer, rows, started = Sealer(), [], time.monotonic()
    with work_folder(args) as work, dead_broker() as broker:
        options = "--predictions", args.predictions, "--mqtt", broker, "--web", 0
        with LiveProcess(simulated(work / "digits", SHIFT.setup), *options) as live:
            for hour in range(args.hours):
                live.send(an_hour(packets, hour, sealer))
                with urlopen(f"http://{live.web}/state") as response:
                    response.read()
                rows.append([hour + 1, f"{live.megabytes():.1f}"])
            status = live.stop()
    print_table(["after hour", "resident MB"], [r for r in rows if r[0] in (1, 2) or r[0] % 4 == 0])
    true = len(list(SHIFT.events())) * SHIFTS_PER_HOUR * args.hours
    print(f"{status['packets']:,} packets in {time.monotonic() - started:.0f} s")
    print(f"{len(live.messages('event')):,} events for {true:,} motions")
    print(f"{len(live.messages('degraded')) // 2} outages; dropped: {status['dropped']}")


if __name__ == "__main__":
    main()
