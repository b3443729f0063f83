"""Recognising motions in a stream of packets. `Recognizer` is the way in."""

from csi_edge.events.messages import (
    Degraded,
    Deviation,
    Drift,
    Event,
    Message,
    Prediction,
    SignalLost,
    SignalRestored,
    Unknown,
)
from csi_edge.events.settings import LiveSettings
from csi_edge.live.recognizer import Recognizer

__all__ = [
    "Degraded",
    "Deviation",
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
