"""csi-bench's findings as text."""

from collections.abc import Iterator, Sequence

from csi_edge.bench.device import Device
from csi_edge.bench.report import ModelReport
from csi_edge.cli.options.limit import SCORE_HEADER, score_cells, size_cell
from csi_edge.cli.output import print_table, printable

_LAYERS_SHOWN = 16


def print_reports(device: Device, reports: Sequence[ModelReport], threads: int) -> None:
    print(f"{device.cpu} ({device.machine}), {threads} of {device.cores} threads")
    if device.is_pi:
        print(printable(", ".join(_board_facts(device))))
    print("Latency is from raw window to label.\n")
    header = ["file", "precision", "size", "p50 ms", "p95 ms", "p99 ms", "peak MB"]
    if any(report.quality.scores for report in reports):
        header += ["scored on", *SCORE_HEADER]
    rows = [row for report in reports for row in _rows(report)]
    print_table(header, [row + ["-"] * (len(header) - len(row)) for row in rows])
    for report in reports:
        print()
        print("\n  ".join(map(printable, _details(report))))
    if len(reports) == 1:
        _print_stages(reports[0])


def print_fastest(fastest: ModelReport | None, checked: bool) -> None:
    if fastest:
        found = f"{fastest.path}, at {fastest.timing.latency_ms['p50']:.3f} ms"
        line = f"The fastest file that passed on this device is {found}."
    elif checked:
        line = "No file passed on this device; --check says why."
    else:
        line = "No file was checked on this device; pass --data, or copy check.safetensors too."
    print(f"\n{printable(line)}")


def _board_facts(device: Device) -> Iterator[str]:
    yield str(device.board)
    if device.governor:
        yield f"{device.governor} governor"
    if device.clock_mhz:
        yield f"{device.clock_mhz:.0f} MHz"
    if device.temperature_c is not None:
        yield f"{device.temperature_c:.0f} C"
    if device.throttled_now is None:
        yield "throttling unknown (vcgencmd did not answer)"
    else:
        yield f"throttling now: {' and '.join(device.throttled_now) or 'none'}"
    if device.throttled_since_boot:
        yield f"since boot: {' and '.join(device.throttled_since_boot)}"


def _rows(report: ModelReport) -> Iterator[list[str]]:
    cells = [
        str(report.path),
        report.description.kind,
        size_cell(report.size_bytes),
        *(f"{milliseconds:.3f}" for milliseconds in report.timing.latency_ms.values()),
        f"{report.timing.peak_memory_mb:.0f}",
    ]
    if not report.quality.scores:
        yield cells
    for name, scores in report.quality.scores.items():
        part = name.replace("_", " ") if scores.scored_windows else "seen"
        yield [*cells, part, *score_cells(scores)]
        cells = [""] * len(cells)


def _details(report: ModelReport) -> Iterator[str]:
    about = report.description
    shape = " x ".join(map(str, about.spec.input_shape))
    trained = ", trained on simulated data" if about.simulated else ""
    yield f"{report.path}: {about.model}, {shape}{trained}, run by {report.timing.isa}"
    if about.quantization:
        yield about.quantization
    if report.quality.layers:
        worst = max(report.quality.layers, key=lambda loss: loss.added)
        yield f"int8 loses most at {worst.layer}: its error grows by {worst.added:.2%}"
    if list(report.quality.scores) == ["seen"]:
        yield "it was trained on every one of these recordings, so their accuracy flatters it"
    if (held := report.quality.scores.get("held_out")) and 0 < held.scored_windows < held.windows:
        yield f"the accuracy counts the {held.scored_windows} test windows"
    for failure in report.failures:
        yield f"FAILED: {failure}"


def _print_stages(report: ModelReport) -> None:
    stages = report.timing.stages_ms
    total = sum(stages.values())
    print()
    rows = [(printable(name), f"{ms:.3f}", f"{ms / total:.0%}") for name, ms in stages.items()]
    print_table(("stage", "ms", "share"), rows)
    if report.quality.layers:
        print()
        worst = sorted(report.quality.layers, key=lambda loss: -loss.added)[:_LAYERS_SHOWN]
        shown = [loss for loss in report.quality.layers if loss in worst]
        rows = [(printable(name), f"{error:.2%}", f"{added:+.2%}") for name, error, added in shown]
        print_table(("layer", "int8 error", "added"), rows)
