"""The one decoder of CSI datagrams, Nexmon's and other radios', for files and live traffic."""

from csi_edge import _packets
from csi_edge._packets import udp_payload
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.subcarriers import fft_tones

__all__ = ["PacketDecoder", "udp_payload"]


class PacketDecoder(_packets.DatagramDecoder):
    """Give it packets with `add_payload` or `add_frame`, and collect them with `take`."""

    def __init__(self, chip: str | None = None, source: str = "live", format: str = "packets"):
        super().__init__(None if chip is None else ReadOptions(chip=chip).chip)
        self._source, self._format = source, format

    def take(self) -> Capture:
        """Everything added since the last call. The decoder keeps none of it."""
        found, others, skipped = self.take_columns()
        streams = []
        for columns in found:
            csi, time_ns, rssi, sequence, receiver, transmitter = columns[:6]
            frame_type, core, spatial_stream, chip, header, chanspec, suspect = columns[6:]
            stream = Stream(
                csi=csi,
                tones=fft_tones(csi.shape[1]),
                time_ns=time_ns,
                rssi=rssi,
                receiver=receiver,
                transmitter=transmitter.hex(":"),
                frame_type=frame_type,
                core=core,
                spatial_stream=spatial_stream,
                chip=chip,
                header=header,
                chanspec=chanspec,
                sequence=sequence,
                suspect=suspect,
            )
            streams.append(stream)
        for receiver, head, rows, time_ns in others:
            from csi_edge.formats import decoded  # a Pi that reads Nexmon starts without it

            if other := decoded.to_stream(receiver, head, rows, time_ns):
                streams.append(other)
            else:
                skipped[decoded.UNREADABLE] = skipped.get(decoded.UNREADABLE, 0) + len(time_ns)
        return Capture(self._source, self._format, tuple(streams), skipped)
