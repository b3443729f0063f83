"""A user's own PyTorch module or scikit-learn classifier, as a `Network`."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from csi_edge.closed_form.kernel_ridge import NO_CLASS
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.models.network import Network, TrainingWindows

LEAST_PROBABILITY = 1e-4  # trees give exactly 0


class OwnModule(Network):
    """`build(shape, classes)` makes the module. It also gets `spec`, if it takes that keyword."""

    channels_last = False  # `view` fails on that layout

    def __init__(self, build: Callable[..., Any], spec: InputSpec) -> None:
        super().__init__()
        shape, classes, signature = spec.feature_shape, len(spec.labels), inspect.signature(build)
        keywords = {"spec": spec} if "spec" in signature.parameters else {}
        try:
            signature.bind(shape, classes, **keywords)
        except TypeError as error:
            raise InputError(f"it must be built as Class(shape, classes): {error}") from error
        self.module = build(shape, classes, **keywords)
        if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
            raise InputError("it is neither an nn.Module with weights nor a classifier with `fit`")
        try:
            with torch.no_grad():  # this also gives lazy layers their sizes
                output = self.module.eval()(torch.zeros(2, *shape))
        except RuntimeError as error:
            raise InputError(f"it fails on an input of shape {(2, *shape)}: {error}") from error
        if (found := tuple(output.shape) if isinstance(output, Tensor) else None) != (2, classes):
            raise InputError(
                f"for a batch of 2 it must give logits of shape {(2, classes)}, "
                f"not {found or type(output).__name__}"
            )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.module(x.contiguous())
        return logits


class OwnClassifier(Network):
    """A copy of the classifier is fitted to the flattened windows, and has no epochs."""

    channels_last = False
    fits_without_gradients = True

    def __init__(self, classifier: Any, spec: InputSpec) -> None:
        from sklearn.base import clone

        super().__init__()
        self.classes, self.classifier = len(spec.labels), clone(classifier, safe=False)
        settings = classifier.get_params() if hasattr(classifier, "get_params") else {}
        for name, value in settings.items():
            if name.endswith("random_state") and value is None:
                self.classifier.set_params(**{name: torch.initial_seed() % 2**32})

    def fit_without_gradients(self, windows: TrainingWindows) -> None:
        inputs, targets = windows.inputs, windows.targets
        known = targets != NO_CLASS
        self.seen = torch.from_numpy(np.unique(targets[known].numpy()))
        # Some classifiers want their classes numbered without a gap.
        numbers = torch.searchsorted(self.seen, targets[known])
        self.classifier.fit(inputs[known].flatten(1).numpy(), numbers.numpy())

    def forward(self, x: Tensor) -> Tensor:
        rows, classifier = x.flatten(1).numpy(), self.classifier
        if hasattr(classifier, "predict_proba"):
            scores = np.log(classifier.predict_proba(rows) + LEAST_PROBABILITY)
        elif hasattr(classifier, "decision_function"):
            scores = classifier.decision_function(rows)
            scores = np.stack([-scores, scores], 1) if scores.ndim == 1 else scores
        else:
            scores = np.eye(len(self.seen))[classifier.predict(rows)]
        found = torch.as_tensor(scores).float()
        logits = (found.amin(1, keepdim=True) + math.log(LEAST_PROBABILITY)).repeat(1, self.classes)
        logits[:, self.seen] = found
        return logits
