"""Recognising motions in a stream of packets. `Recognizer` is the way in."""

from csi_edge.events.messages import (
    Degraded,
    Deviation,
    Drift,
    Event,
    Message,
    Part,
    Prediction,
    ProgramChanged,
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
    "Part",
    "Prediction",
    "ProgramChanged",
    "Recognizer",
    "SignalLost",
    "SignalRestored",
    "Unknown",
]
