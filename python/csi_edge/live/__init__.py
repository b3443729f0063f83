"""Recognising motions in a stream of packets. `Recognizer` is the way in."""

from csi_edge.live.messages import (
    Drift,
    Event,
    Message,
    Prediction,
    SignalLost,
    SignalRestored,
    Unknown,
)
from csi_edge.live.recognizer import Recognizer
from csi_edge.live.settings import LiveSettings

__all__ = [
    "Drift",
    "Event",
    "LiveSettings",
    "Message",
    "Prediction",
    "Recognizer",
    "SignalLost",
    "SignalRestored",
    "Unknown",
]
