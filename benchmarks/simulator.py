"""How fast the simulator writes data sets and streams a shift."""

import tempfile
import time

from csi_edge.cli.output import print_table
from csi_edge.datasets.simulator import SMALL, Setup, Shift, write_dataset

PER_CLASS = 6
SHIFT_S = 600


def main() -> None:
    rows = []
    for name, setup in {"digits": Setup(), "motions": Setup("motions"), "small": SMALL}.items():
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            write_dataset(folder, setup, PER_CLASS)
            each_s = (time.process_time() - started) / (PER_CLASS * len(setup.labels))
        started = time.process_time()
        for _ in Shift(setup, SHIFT_S).blocks():
            pass
        pace = SHIFT_S / (time.process_time() - started)
        rows.append(
            [name, " x ".join(map(str, setup.shape)), f"{each_s * 1e3:.1f}", f"{pace:,.0f}"]
        )
    print_table(["set-up", "shape", "CPU ms a recording", "shift, times real time"], rows)


if __name__ == "__main__":
    main()
