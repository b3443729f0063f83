"""The closing line of the commands that send datagrams."""

from collections import Counter
from typing import TYPE_CHECKING

from csi_edge.cli.output import print_json

if TYPE_CHECKING:
    from csi_edge.firmware_tools.sending import Outlet


def report_sent(outlet: "Outlet", unread: Counter[str] | None = None, as_json: bool = False) -> int:
    """`unread` is what the source dropped. The exit status is 1 if every send failed."""
    dropped = outlet.dropped + (unread or Counter())
    if as_json:
        print_json({"to": str(outlet.address), "sent": outlet.sent, "dropped": dropped})
    else:
        losses = "".join(f"; dropped {count:,}: {reason}" for reason, count in dropped.items())
        print(f"sent {outlet.sent:,} datagrams to {outlet.address}{losses}")
    return 1 if outlet.dropped and not outlet.sent else 0
