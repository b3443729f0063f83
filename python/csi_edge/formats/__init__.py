"""Reading every supported kind of capture into streams of complex samples."""

from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.reading import read, read_chunks, sniff

__all__ = ["Capture", "ReadOptions", "Stream", "read", "read_chunks", "sniff"]
