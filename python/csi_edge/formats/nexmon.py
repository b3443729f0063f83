"""The one decoder of Nexmon CSI packets, for files and live traffic."""

from csi_edge import _packets
from csi_edge._packets import udp_payload
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.subcarriers import fft_tones

__all__ = ["PacketDecoder", "udp_payload"]


class PacketDecoder(_packets.Decoder):
    """Give it packets with `add_payload` or `add_frame`, and collect them with `take`."""

    def __init__(self, chip: str | None = None, source: str = "live", format: str = "packets"):
        super().__init__(ReadOptions(chip=chip).chip)
        self._source, self._format = source, format

    def take(self) -> Capture:
        """Everything added since the last call. The decoder keeps none of it."""
        found, skipped = self.take_columns()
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
        return Capture(self._source, self._format, tuple(streams), skipped)
