"""Recognise a robot arm's motions from Wi-Fi channel state information."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csi_edge import plot as plot
    from csi_edge.datasets.loading import load_dataset
    from csi_edge.errors import CsiWarning, InputError
    from csi_edge.export.pipeline import export_model
    from csi_edge.features.amplitude import preprocess
    from csi_edge.features.wavelet import dwt_denoise
    from csi_edge.formats import read
    from csi_edge.live import Recognizer
    from csi_edge.runtime import load
    from csi_edge.runtime.kernels import pool_mixer, temporal_gate
    from csi_edge.teaching.teach import teach
    from csi_edge.training.evaluation.comparison import evaluate
    from csi_edge.training.new_run import train
    from csi_edge.training.run import load_run

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "CsiWarning": "errors",
    "InputError": "errors",
    "Recognizer": "live",
    "dwt_denoise": "features.wavelet",
    "evaluate": "training.evaluation.comparison",
    "export_model": "export.pipeline",
    "load": "runtime",
    "load_dataset": "datasets.loading",
    "load_run": "training.run",
    "pool_mixer": "runtime.kernels",
    "preprocess": "features.amplitude",
    "read": "formats",
    "teach": "teaching.teach",
    "temporal_gate": "runtime.kernels",
    "train": "training.new_run",
}

__all__ = [
    "CsiWarning",
    "InputError",
    "Recognizer",
    "dwt_denoise",
    "evaluate",
    "export_model",
    "load",
    "load_dataset",
    "load_run",
    "pool_mixer",
    "preprocess",
    "read",
    "teach",
    "temporal_gate",
    "train",
]


def __getattr__(name: str) -> object:
    if name == "plot":  # not in __all__, since it needs an extra
        return import_module("csi_edge.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'csi_edge' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"csi_edge.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
