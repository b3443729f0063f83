"""What every model file says about itself, whatever its format."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.runtime.confidence import Confidence
from csi_edge.runtime.native_file import Precision
from csi_edge.schema import check_version, from_json

FORMAT_VERSION = 3
# How `quantization` starts where int8 was asked for, and the file has less of it than that implies.
ONLY_STORED = "no layer computes in int8"
NOT_QUANTIZED = "no layer is int8"


@dataclass(frozen=True, repr=False)
class ModelDescription:
    model: str  # the network's name in the registry
    precision: Precision
    spec: InputSpec
    data_options: dict[str, Any] = field(default_factory=dict)  # how recordings were labelled
    training_hashes: tuple[str, ...] = ()  # of recordings that were trained or early-stopped on
    simulated: bool = False
    weights_hash: str = ""  # the same in all exports of one trained network
    quantization: str = ""  # in words, which layers are int8
    confidence: Confidence = field(default_factory=Confidence)
    version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if check := self.confidence.novelty:
            sizes = len(self.spec.labels), len(self.spec.receivers)
            if (len(check.counts), len(check.noise_limits)) != sizes:
                raise InputError("the novelty check does not fit the model's classes and receivers")
            old = self.confidence.at_old_site
            if old and old.novelty and len(old.novelty.counts) > len(check.counts):
                raise InputError("the old site has more classes than the model")

    def __repr__(self) -> str:
        return f"<ModelDescription of {self.model} in {self.precision}, {self.spec.input_shape}>"

    @property
    def kind(self) -> str:
        """The file's precision for a table, which says so if an int8 file computes in float."""
        if self.quantization.startswith(ONLY_STORED):
            return "int8 storage"
        return "float32" if self.quantization.startswith(NOT_QUANTIZED) else self.precision

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"), allow_nan=False)

    @staticmethod
    def from_json(text: str | bytes) -> "ModelDescription":
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError("the model's description is not valid JSON") from error
        version = document.get("version") if isinstance(document, dict) else None
        check_version("the model", version, FORMAT_VERSION)
        return from_json(ModelDescription, document, "the model's description")
