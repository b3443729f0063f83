"""Running folds here, in worker processes or on a Dask cluster, and keeping the finished ones."""

import json
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from joblib import Parallel, delayed

from csi_edge.atomic import PARTIAL_PREFIX, write_atomically
from csi_edge.datasets.dataset import Dataset
from csi_edge.errors import CsiWarning, InputError, needs_extra
from csi_edge.schema import from_json
from csi_edge.training.checkpoint import Checkpoint
from csi_edge.training.evaluation.fold import Fold, run_fold
from csi_edge.training.evaluation.results import FoldResult
from csi_edge.training.progress import Progress

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
LONGEST_WRITE_SECONDS = 300


@dataclass(frozen=True)
class FoldRunner:
    """The folds of a user's own model are not kept: its code may change without a trace."""

    cache: Path  # a file for each finished fold, named by its key
    jobs: int = 1
    scheduler: str | None = None
    device: str = "auto"
    threads: int | None = None
    fresh: bool = False  # train even the folds that the cache holds
    shows_progress: bool = True

    def run(self, dataset: Dataset, folds: Sequence[Fold]) -> dict[str, FoldResult]:
        """The results by key. Each is on disk as soon as it is known."""
        self._sweep()
        distinct = {fold.key: fold for fold in folds}
        results = {key: result for key in distinct if (result := self._recall(key))}
        pending = [fold for key, fold in distinct.items() if key not in results]
        with Progress(len(pending), self.shows_progress) as progress:
            if results:
                progress.say(f"{len(results)} of {len(distinct)} folds were finished earlier")
            finishing = (
                self._on_cluster(dataset, pending)
                if self.scheduler
                else self._locally(dataset, pending, progress)
            )
            for key, result in finishing if pending else ():
                if checkpoint := self._checkpoint(distinct[key]):
                    write_atomically(self.cache / f"{key}.json", json.dumps(asdict(result)))
                    checkpoint.path.unlink(missing_ok=True)
                results[key] = result
                progress.finish_part(
                    f"{len(results)}/{len(distinct)} {distinct[key].model}, "
                    f"{result.name}: accuracy {result.scores.accuracy:.3f}"
                )
        for message in sorted({text for result in results.values() for text in result.warnings}):
            warnings.warn(message, CsiWarning, stacklevel=1)
        return results

    def _sweep(self) -> None:
        """Commands share the cache, so only age tells what a killed one left half written."""
        self.cache.mkdir(parents=True, exist_ok=True)
        for path in self.cache.glob(f"{PARTIAL_PREFIX}*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > LONGEST_WRITE_SECONDS:
                    path.unlink()

    def _recall(self, key: str) -> FoldResult | None:
        if self.fresh:
            return None
        try:
            return from_json(FoldResult, json.loads((self.cache / f"{key}.json").read_bytes()), key)
        except (FileNotFoundError, ValueError):  # a damaged entry is simply computed again
            return None

    def _checkpoint(self, fold: Fold) -> Checkpoint | None:
        kept = fold.configuration.own is None
        return Checkpoint(self.cache / f"{fold.key}.safetensors", fold.key) if kept else None

    def _locally(
        self, dataset: Dataset, folds: list[Fold], progress: Progress
    ) -> Iterator[tuple[str, FoldResult]]:
        jobs = min(self.jobs, len(folds))
        bar = progress if jobs == 1 else None
        try:
            yield from Parallel(jobs, return_as="generator_unordered", batch_size=1)(
                delayed(run_fold)(
                    dataset, fold, self.device, self.threads, self._checkpoint(fold), bar
                )
                for fold in folds
            )
        except BrokenExecutor as error:
            raise InputError("a worker died, most likely out of memory; lower --jobs") from error

    def _on_cluster(self, dataset: Dataset, folds: list[Fold]) -> Iterator[tuple[str, FoldResult]]:
        """Workers need no shared disk: each is sent the decoded data once."""
        with needs_extra("cluster"):
            from distributed import Client, KilledWorker, as_completed
        try:
            client = Client(self.scheduler, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.scheduler}: no Dask scheduler answers there") from error
        with client:
            try:
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
                [shared] = client.scatter([dataset.in_memory()], broadcast=True, hash=False)
                futures = [
                    client.submit(run_fold, shared, fold, self.device, self.threads, pure=False)
                    for fold in folds
                ]
                for future in as_completed(futures):
                    yield future.result()
            except (TimeoutError, KilledWorker) as error:
                raise InputError(f"{self.scheduler}: {error}") from error
