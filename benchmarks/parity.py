"""What each export format loses against PyTorch, pooled over every unseen window.

    python -m benchmarks.parity DATA --model mspoolnet,vit-dwt --folds 5 --work DIR
    python -m benchmarks.parity DATA --run RUN

The first form trains a model for each fold and keeps it in DIR, so that a second call only
exports and scores. The second scores a trained run on the recordings of DATA that it never saw.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from csi_edge import load
from csi_edge.bench import parity
from csi_edge.cli.options.data import add_data_options, data_options
from csi_edge.cli.options.limit import SCORE_HEADER, score_cells
from csi_edge.cli.output import print_table
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.datasets.loading import load_dataset
from csi_edge.export.pipeline import export_model, torch_logits
from csi_edge.training.configuration import configure
from csi_edge.training.new_run import train_run
from csi_edge.training.run import DESCRIPTION, Run, load_run
from csi_edge.training.splits import Splitter

Trial = tuple[Run, Sequence[Example]]

TARGETS = {
    "float32": parity.Limits(max_logit_difference=parity.FLOAT_LOGIT_DIFFERENCE),
    "int8": parity.Limits(
        min_agreement=parity.INT8_AGREEMENT, max_accuracy_loss=parity.INT8_ACCURACY_LOSS
    ),
}


def folds(dataset: Dataset, model: str, args: argparse.Namespace) -> Iterator[Trial]:
    configuration = configure(model, changes={"epochs": args.epochs} if args.epochs else None)
    for split in Splitter(dataset, 0.15, seed=0).k_fold(args.folds):
        folder = args.work / f"{model} {split.name} of {args.folds}".replace(" ", "_")
        if not (folder / DESCRIPTION).exists():
            train_run(folder, dataset, split, configuration, torch.device("cpu"))
        yield load_run(folder), split.test


def compare(dataset: Dataset, trials: Iterator[Trial], formats: Sequence[str]) -> None:
    logits, milliseconds, precisions = defaultdict(list), defaultdict(list), {}
    references, labels = [], []
    for run, examples in trials:
        spec, network = run.description.spec, run.load_network()
        windows = dataset.windows(examples, spec)
        labels.append(dataset.targets(examples, spec))
        references.append(torch_logits(network, spec, windows))
        with tempfile.TemporaryDirectory() as folder:
            for file in export_model(run, folder, format=formats).files:
                model, name = load(file.path), file.path.name
                logits[name].append(model.logits(windows))
                milliseconds[name] += [1e3 * sum(model.backend.stage_seconds(w)) for w in windows]
                precisions[name] = file.description.precision
    rows = []
    for name, precision in precisions.items():
        scores = parity.score(*map(np.concatenate, (logits[name], labels, references)))
        verdict = "; ".join(parity.failures(scores, TARGETS[precision])) or "met"
        figures = f"{scores.max_logit_difference:.1e}", f"{min(milliseconds[name]):.2f}"
        rows.append((name, *score_cells(scores), *figures, verdict))
    print(f"\n{run.description.model}{', simulated data' if dataset.simulated else ''}")
    print_table(("file", *SCORE_HEADER, "max difference", "best ms", "targets"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--run", type=Path)
    source.add_argument("--work", type=Path)
    parser.add_argument("--model", default="mspoolnet,vit-dwt")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--format", default="native,onnx,tflite")
    add_data_options(parser)
    args = parser.parse_args()
    formats = args.format.split(",")
    if args.run:
        run = load_run(args.run)
        dataset = load_dataset(args.data, data_options(args), run.description.spec)
        seen = run.seen_hashes
        unseen = [example for example in dataset.examples if example.recording not in seen]
        compare(dataset, iter([(run, unseen)]), formats)
    else:
        dataset = load_dataset(args.data, data_options(args))
        for model in args.model.split(","):
            compare(dataset, folds(dataset, model, args), formats)


if __name__ == "__main__":
    main()
