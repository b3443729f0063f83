"""csi-info's facts, laid out for a terminal."""

from collections.abc import Callable
from typing import Any

from csi_edge.cli.output import print_table, printable

Facts = dict[str, Any]

_MOST_STREAMS = 24
_MOST_ITEMS = 30
_FRAME_NAMES = {
    0x08: "data",
    0x40: "probe",
    0x48: "null",
    0x50: "probe reply",
    0x80: "beacon",
    0x88: "QoS data",
    0x94: "block ack",
    0xB4: "RTS",
    0xC4: "CTS",
    0xC8: "QoS null",
    0xD4: "ack",
}
_SHARED = ("chip", "header", "channel", "layout", "receiver")  # above the table, where all agree
_ONE_A_LINE = (
    "skipped",
    "repaired",
    "problems",
    "left_out",
    "cautions",
    "programs",
    "motions",
    "why",
)
_TITLES = {"live_subcarriers": "usable subcarriers", "rate_hz": "packet rate, Hz"}


def print_facts(facts: Facts, separate: bool) -> None:
    if separate:
        print()
    print(f"{printable(facts['path'])}: {facts['kind']}")
    rest = {name: value for name, value in facts.items() if name not in ("path", "kind")}
    rest.pop("inventory", None)  # --json and --write-manifest list it
    rest["why"] = [f"{topic}: {reason}" for topic, reason in rest.pop("why", {}).items()]
    for name in {"skipped", "repaired"} & rest.keys():
        rest[name] = [f"{count} {reason}" for reason, count in rest[name].items()]
    if facts["kind"] == "capture":
        _print_capture(rest)
    else:
        fields = {f"field {name}": counts for name, counts in rest.pop("fields", {}).items()}
        _print_pairs(rest | fields)


def _print_capture(facts: Facts) -> None:
    streams = facts.pop("streams")
    shared = {name: streams[0][name] for name in _SHARED if len({s[name] for s in streams}) == 1}
    busiest = max(streams, key=lambda stream: stream["packets"])
    notes = {
        "values": None if busiest["has_phase"] else "amplitudes only",
        "usable tones": _ranges(busiest["live_tones"]) + " (busiest stream)" * (len(streams) > 1),
        "width contradicts chanspec": sum(stream["suspect_packets"] for stream in streams) or None,
        "times that step back": sum(_timing(s, "steps_back") or 0 for s in streams) or None,
        "packets in unlisted streams": facts.pop("packets_in_unlisted_streams") or None,
    }
    _print_pairs({"format": facts["format"], **shared, **facts, **notes})

    shown = sorted(streams, key=lambda stream: -stream["packets"])[:_MOST_STREAMS]
    shown.sort(key=streams.index)
    columns = {
        name: [cell(stream) for stream in shown]
        for name, cell in _columns(streams).items()
        if name not in shared
    }
    columns = {name: cells for name, cells in columns.items() if set(cells) != {None}}
    print()
    print_table(list(columns), [[*map(_text, row)] for row in zip(*columns.values(), strict=True)])
    if len(streams) > len(shown):
        print(f"and {len(streams) - len(shown)} smaller streams, which --json lists")


def _columns(streams: list[Facts]) -> dict[str, Callable[[Facts], object]]:
    mimo = any(stream["core"] or stream["spatial_stream"] for stream in streams)
    return {
        "receiver": lambda s: s["receiver"],
        "transmitter": lambda s: s["transmitter"],
        "frame": lambda s: _frame(s["frame_type"]),
        "core,stream": lambda s: f"{s['core']},{s['spatial_stream']}" if mimo else None,
        "chip": lambda s: s["chip"],
        "header": lambda s: s["header"],
        "channel": lambda s: s["channel"],
        "layout": lambda s: s["layout"],
        "packets": lambda s: s["packets"],
        "usable": lambda s: f"{s['live_subcarriers']}/{s['subcarriers']}",
        "dBm": lambda s: s["rssi_dbm"] and s["rssi_dbm"]["median"],
        "seconds": lambda s: _timing(s, "duration_s"),
        "Hz": lambda s: _timing(s, "rate_hz"),
        "mean Hz": lambda s: _timing(s, "mean_rate_hz"),
        "jitter ms": lambda s: _timing(s, "jitter_ms"),
        "gaps": lambda s: _timing(s, "gaps"),
        "longest ms": lambda s: _timing(s, "longest_interval_ms"),
    }


def _print_pairs(facts: Facts) -> None:
    told = {_TITLES.get(n, n): v for n, v in facts.items() if v not in (None, "", [], {})}
    width = max(map(len, told))
    for name, value in told.items():
        first, *more = value if name in _ONE_A_LINE else [value]
        print(f"  {printable(name.replace('_', ' ')):{width}}  {_text(first)}")
        for line in more:
            print(f"  {'':{width}}  {_text(line)}")


def _text(value: object) -> str:
    if isinstance(value, dict):
        return _text([f"{name}: {_text(item)}" for name, item in value.items() if item is not None])
    if isinstance(value, list):
        more = f" and {len(value) - _MOST_ITEMS} more" if value[_MOST_ITEMS:] else ""
        return ", ".join(map(_text, value[:_MOST_ITEMS])) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "-" if value is None else printable(value)


def _timing(stream: Facts, name: str) -> Any:
    return stream["timing"] and stream["timing"][name]


def _frame(first_byte: int | None) -> str | None:
    if first_byte is None:
        return None
    return f"{_FRAME_NAMES.get(first_byte, '')} {first_byte:#04x}".strip()


def _ranges(tones: list[int]) -> str:
    """Runs of tones, bridging a single missing one such as a pilot."""
    runs: list[list[int]] = []
    for tone in sorted(set(tones)):
        if not runs or tone - runs[-1][-1] > 2:
            runs.append([])
        runs[-1].append(tone)
    return _text([f"{run[0]}..{run[-1]}" if run[1:] else run[0] for run in runs]) or "none"
