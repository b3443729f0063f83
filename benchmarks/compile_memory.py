"""The memory that compiling takes on a Pi: `python -m benchmarks.compile_memory`, in a checkout.

It cross-compiles the 64-bit wheel as a Pi with that much memory would compile it, and follows the
resident memory of all the build's processes. It exits with 1 if they leave the system too little.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

ONE_GB_PI_MIB = 900  # what the firmware and the kernel leave
SYSTEM_MIB = 200  # allowed for Raspberry Pi OS Lite
NINJA_JOBS = 6  # on four cores


def resident_mib(session: int) -> float:
    pages = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            if os.getsid(int(process.name)) == session:
                pages += int((process / "statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=int, default=ONE_GB_PI_MIB, metavar="MIB")
    memory = parser.parse_args().memory
    environment = os.environ | {
        "CMAKE_ARGS": f"-DCSI_BUILD_MEMORY={memory}",
        "CMAKE_BUILD_PARALLEL_LEVEL": str(NINJA_JOBS),
    }
    peak = 0.0
    with tempfile.TemporaryDirectory() as work:
        command = [sys.executable, "-m", "pi_wheels", "aarch64-cp311", "--work", work, "-o", work]
        build = subprocess.Popen(command, env=environment, start_new_session=True)
        while build.poll() is None:
            peak = max(peak, resident_mib(build.pid))
            time.sleep(0.1)
    if build.returncode:
        return 2
    usage, allowed = resource.getrusage(resource.RUSAGE_CHILDREN), memory - SYSTEM_MIB
    print(
        f"peak {peak:.0f} MiB of {allowed} allowed; the largest process took "
        f"{usage.ru_maxrss / 1024:.0f} MiB; {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    )
    return int(peak > allowed)


if __name__ == "__main__":
    sys.exit(main())
