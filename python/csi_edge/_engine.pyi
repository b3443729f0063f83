from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

TOP_ACTIVATION: int
WEIGHT_SUM_BOUND: int
GROUP: int
MOST_TARGETS: int
PANEL: int
PHASE_STEP_LAG: int
TRANSPOSED_ROWS: int
WIDEST_VECTOR: int
SURPRISE: float

class Engine:
    def __init__(
        self,
        stages: Sequence[tuple[str, Mapping[str, float], Mapping[str, NDArray[Any]]]],
        threads: int,
        isa: str,
    ) -> None: ...
    @property
    def isa(self) -> str: ...
    @property
    def classes(self) -> int: ...
    @property
    def output_shape(self) -> list[int]: ...
    def logits(self, windows: NDArray[Any], /) -> NDArray[np.float32]: ...
    def logits_and_embeddings(
        self, windows: NDArray[Any], /
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...
    def stage_seconds(self, windows: NDArray[Any], /) -> list[float]: ...
    def stage_outputs(
        self, windows: NDArray[Any], wanted: Sequence[bool], /
    ) -> list[NDArray[np.float32]]: ...

class Follower:
    def __init__(
        self,
        points: ArrayLike,
        floors: ArrayLike,
        kinds: ArrayLike,
        lengths: Sequence[int],
        forgetting: float,
        weight: float,
        quiet: float,
        entry: str,
        isa: str = "",
    ) -> None: ...
    def push(
        self, frames: ArrayLike, heard: ArrayLike, /
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...
    def undecided(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...
    @property
    def isa(self) -> str: ...
    @property
    def leader(self) -> int: ...

POINTS_PER_FRAME: int

def high_pass(values: ArrayLike, heard: ArrayLike, forgetting: float, /) -> NDArray[np.float32]: ...

class Segment:
    @property
    def state(self) -> int: ...
    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    @property
    def confidence(self) -> float: ...

class SegmentSearch:
    def __init__(
        self,
        changes: NDArray[np.float64],
        usual: Sequence[float],
        deviations: Sequence[float],
        window: int,
        evidence: float,
        delay: float,
        /,
    ) -> None: ...
    def push(
        self, stop: int, state: int, confidence: float, probabilities: ArrayLike | None, /
    ) -> list[Segment]: ...
    def finish(self, end: int, /) -> list[Segment]: ...
    @property
    def likely(self) -> int: ...

def novelty(
    check: tuple[Any, ...], logits: ArrayLike, embeddings: ArrayLike, /
) -> NDArray[np.float32]: ...
def probabilities(logits: ArrayLike, temperature: float, /) -> NDArray[np.float32]: ...
def checked_probabilities(
    logits: ArrayLike,
    temperature: float,
    check: tuple[Any, ...],
    embeddings: ArrayLike,
    noise_levels: ArrayLike,
    /,
) -> NDArray[np.float32]: ...
def available_isas() -> list[str]: ...
def amplitude_features(
    windows: NDArray[Any],
    columns: Sequence[int] | None,
    remove_gain: bool,
    scaling: int,
    phase_steps: bool,
    room: NDArray[np.float32],
    /,
) -> None: ...
def antenna_ratios(
    windows: NDArray[Any], columns: Sequence[int], partners: Sequence[int], /
) -> NDArray[np.float32]: ...
def noise_levels(
    windows: NDArray[Any], columns: ArrayLike, quantile: float, /
) -> NDArray[np.float32]: ...
def temporal_gate(
    features: ArrayLike,
    reduce_weight: ArrayLike,
    reduce_bias: ArrayLike,
    expand_weight: ArrayLike,
    expand_bias: ArrayLike,
    /,
) -> NDArray[np.float32]: ...
def average_pool(tokens: ArrayLike, radius: int, channels_last: bool, /) -> NDArray[np.float32]: ...
def wavelet_denoise(
    matrices: ArrayLike, low_pass: Sequence[float], levels: int, rule: int, /
) -> NDArray[np.float32]: ...
