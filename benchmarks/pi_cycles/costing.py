"""From counted blocks to cycles. Caches, memory and branch misses are not modelled."""

import re
import subprocess
from collections import Counter
from typing import NamedTuple

_COVERAGE = 0.98  # of instructions; the rest are costed at the average of these
_MOST_BLOCKS = 150
_ITERATIONS = 100
_CALLS = ("bl", "blr", "svc")  # llvm-mca gives a call 100 cycles


class Cost(NamedTuple):
    cycles: float
    runs: int
    assembly: list[str]


def read_sections(text: str) -> list[Counter[bytes]]:
    sections = []
    for section in text.split("\n\n")[:-1]:
        runs: Counter[bytes] = Counter()
        for count, code in map(str.split, section.splitlines()):
            runs[bytes.fromhex(code)] += int(count)
        sections.append(runs)
    return sections


def estimate(runs: Counter[bytes], model: str) -> tuple[float, list[Cost]]:
    """Total cycles on llvm's `model` of a CPU, and the costliest blocks."""
    total = sum(count * len(code) for code, count in runs.items())
    chosen, covered = [], 0
    for code in sorted(runs, key=lambda code: -runs[code] * len(code))[:_MOST_BLOCKS]:
        chosen.append(code)
        if (covered := covered + runs[code] * len(code)) >= _COVERAGE * total:
            break
    listings = _disassemble(chosen, model)
    source = "".join(
        "# LLVM-MCA-BEGIN\n" + "\n".join(lines) + "\n# LLVM-MCA-END\n" for lines in listings
    )
    options = f"-iterations={_ITERATIONS}", "-all-views=false", "-summary-view"
    cycles = re.findall(r"Total Cycles:\s+(\d+)", _llvm("mca", model, source, *options))
    costs = [
        Cost(int(spent) / _ITERATIONS * runs[code], runs[code], lines)
        for code, lines, spent in zip(chosen, listings, cycles, strict=True)
    ]
    return sum(cost.cycles for cost in costs) * total / covered, sorted(costs, reverse=True)


def _disassemble(blocks: list[bytes], model: str) -> list[list[str]]:
    marker = bytes.fromhex("e0ff3fd4")  # brk #0xffff
    source = " ".join(f"{byte:#04x}" for byte in marker.join(blocks))
    listings = _llvm("mc", model, source, "--disassemble").split("\tbrk\t#0xffff")
    return [
        [
            "nop" if line.split()[0] in _CALLS else line.strip()
            for line in listing.splitlines()
            if line.strip() and line.split()[0][0] not in "./"
        ]
        for listing in listings
    ]


def _llvm(tool: str, model: str, source: str, *options: str) -> str:
    triple = "-mtriple=aarch64" if tool == "mca" else "-triple=aarch64"
    command = [f"llvm-{tool}-19", triple, f"-mcpu={model}", *options]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
