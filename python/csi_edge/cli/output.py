"""Printing results: one JSON document, an aligned table or a closing line, on stdout."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csi_edge.firmware_tools.sending import Outlet


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_long_json(document: object, levels: int) -> None:
    """Indents only the outer `levels`, and writes each value within them on one line. That is
    several times faster, since Python's C encoder cannot indent."""
    encode = json.JSONEncoder(allow_nan=False).encode

    def spell(value: object, level: int) -> str:
        if level == levels or not (value and isinstance(value, dict | list)):
            return encode(value)
        if isinstance(value, dict):
            lines = [f"{encode(key)}: {spell(each, level + 1)}" for key, each in value.items()]
        else:
            lines = [spell(each, level + 1) for each in value]
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        margin = "\n" + "  " * level
        return f"{opening}{margin}  " + f",{margin}  ".join(lines) + margin + closing

    print(spell(document, 0))


def printable(value: object) -> str:
    """Users' labels and file names, with control characters spelt out for a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """The first column is aligned left, the others right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    first_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths, strict=True))
        print("  ".join([first.ljust(first_width), *cells]).rstrip())


def report_sent(outlet: "Outlet", unread: Counter[str] | None = None, as_json: bool = False) -> int:
    """`unread` is what the source dropped. The exit status is 1 if every send failed."""
    dropped = outlet.dropped + (unread or Counter())
    if as_json:
        print_json({"to": str(outlet.address), "sent": outlet.sent, "dropped": dropped})
    else:
        losses = "".join(f"; dropped {count:,}: {reason}" for reason, count in dropped.items())
        print(f"sent {outlet.sent:,} datagrams to {outlet.address}{losses}")
    return 1 if outlet.dropped and not outlet.sent else 0
