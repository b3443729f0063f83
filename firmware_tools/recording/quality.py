"""Whether a take is fit to train on."""

from csi_edge.firmware_tools.links import MAX_LINKS, MIN_RATE_HZ, Link

MIN_PACKETS = 5  # fewer are strays, not a receiver
MIN_RATE_SHARE = 0.7  # of the first good take's rate
MAX_GAP_S = 0.5
MAX_GAP_INTERVALS = 10  # at low rates


class Inspector:
    """Holds each take to fixed limits, and to the first good take of the session."""

    def __init__(self) -> None:
        self._receivers: set[str] = set()
        self._reference: dict[str, Link] = {}

    def notice(self, links: dict[str, Link]) -> dict[str, Link]:
        """A receiver that was heard once is expected from then on. Returns all but strays."""
        heard = {name: link for name, link in links.items() if link.packets >= MIN_PACKETS}
        if len(self._receivers) < MAX_LINKS:
            self._receivers.update(heard)
        return heard

    def problems(self, links: dict[str, Link], seconds: float) -> list[str]:
        if not (heard := self.notice(links)):
            return ["too few packets" if links else "no CSI"]
        found = [f"{name}: missing" for name in sorted(self._receivers - heard.keys())]
        for name, link in heard.items():
            if problem := _problem(link, self._reference.get(name, link), seconds):
                found.append(f"{name}: {problem}")
        if not found:
            self._reference = heard | self._reference
        return found


def _problem(link: Link, reference: Link, seconds: float) -> str | None:
    if link.transmitter != reference.transmitter:
        return f"hears {link.transmitter}, not {reference.transmitter}"
    if link.channel != reference.channel:
        return f"is on channel {link.channel}, not {reference.channel}"
    if link.rate_hz < MIN_RATE_HZ:
        return f"only {link.rate_hz:.1f} packets a second"
    gap_s = max(link.longest_gap_s, seconds - link.span_s)
    if gap_s > max(MAX_GAP_S, MAX_GAP_INTERVALS / reference.rate_hz):
        return f"no packet for {gap_s:.1f} s"
    if link.rate_hz < MIN_RATE_SHARE * reference.rate_hz:
        return f"{link.rate_hz:.0f} packets a second, down from {reference.rate_hz:.0f}"
    if link.is_weak:
        return f"a weak signal of {link.rssi_dbm:.0f} dBm"
    return None
