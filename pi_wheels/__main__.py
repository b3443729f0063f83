"""`python -m pi_wheels [TARGET...]`, in a checkout, builds into dist/."""

import argparse
from pathlib import Path

from pi_wheels.build import build_wheel
from pi_wheels.targets import TARGETS


def main() -> None:
    parser = argparse.ArgumentParser(description="Cross-compile Raspberry Pi wheels.")
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("-o", "--output", type=Path, default=Path("dist"))
    parser.add_argument("--work", type=Path, default=Path("build/pi"), help="for the sysroots")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"no target {min(unknown)!r}; choose from {', '.join(TARGETS)}")
    for name in args.targets or TARGETS:
        print(build_wheel(TARGETS[name], Path.cwd(), args.work.resolve(), args.output))


if __name__ == "__main__":
    main()
