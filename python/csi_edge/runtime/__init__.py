"""Loading and running exported models, without PyTorch."""

from csi_edge.runtime.container import is_model
from csi_edge.runtime.model import Model, Prediction, load

__all__ = ["Model", "Prediction", "is_model", "load"]
