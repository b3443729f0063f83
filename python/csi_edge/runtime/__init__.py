"""Loading and running exported models, without PyTorch."""

from csi_edge.runtime.container import is_model
from csi_edge.runtime.model import Classification, Model, load

__all__ = ["Classification", "Model", "is_model", "load"]
