"""Loading and running exported models, without PyTorch."""

from csi_edge.runtime.container import is_model
from csi_edge.runtime.loading import load
from csi_edge.runtime.model import Classification, Model
from csi_edge.runtime.network import NetworkModel

__all__ = ["Classification", "Model", "NetworkModel", "is_model", "load"]
