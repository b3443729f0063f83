"""Where packets come from: the Pi's interface, serial ports, the network, a pipe or files."""

from csi_edge.firmware_tools.packet import Packet
from csi_edge.firmware_tools.sources.base import PacketSource
from csi_edge.firmware_tools.sources.boards import SerialSource
from csi_edge.firmware_tools.sources.files import FileSource
from csi_edge.firmware_tools.sources.pipe import PipeSource
from csi_edge.firmware_tools.sources.sockets import InterfaceSource, UdpSource

__all__ = [
    "FileSource",
    "InterfaceSource",
    "Packet",
    "PacketSource",
    "PipeSource",
    "SerialSource",
    "UdpSource",
]
