"""A simulated robot arm in a simulated room, seen by simulated Raspberry Pis."""

from csi_edge.datasets.simulator.faults import Fault
from csi_edge.datasets.simulator.files import (
    block_packets,
    block_payloads,
    write_dataset,
    write_shift,
)
from csi_edge.datasets.simulator.radio import TRANSMITTER, Block
from csi_edge.datasets.simulator.scenes import Shift, SimulatedTake, TrueEvent, recordings
from csi_edge.datasets.simulator.settings import SMALL, Setup

__all__ = [
    "SMALL",
    "TRANSMITTER",
    "Block",
    "Fault",
    "Setup",
    "Shift",
    "SimulatedTake",
    "TrueEvent",
    "block_packets",
    "block_payloads",
    "recordings",
    "write_dataset",
    "write_shift",
]
