"""Keys for stored work, which change with anything that could change its outcome."""

import hashlib
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

from csi_edge.datasets.dataset import Dataset
from csi_edge.training.configuration import Configuration
from csi_edge.training.splits import Split


def data_digest(dataset: Dataset) -> str:
    """Of every sample and time. An example's own hash covers only its first receiver."""
    digest = hashlib.sha256(repr((dataset.options, dataset.layout, dataset.labels)).encode())
    for recording in dataset.recordings:
        for track in recording.streams:
            digest.update(track.time_ns.tobytes())
            for block in track.blocks:
                digest.update(block[:].data)
    return digest.hexdigest()


@cache
def code_digest() -> str:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for part in ("features", "datasets", "models", "training"):
        for path in sorted((package / part).rglob("*")):
            if path.suffix in (".py", ".safetensors"):
                digest.update(path.read_bytes())
    return digest.hexdigest()


def fingerprint(split: Split, configuration: Configuration, *digests: str) -> str:
    text = json.dumps([asdict(split), asdict(configuration), digests], default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
