import multiprocessing
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import csi_edge

STORED = Path(__file__).parents[1] / "fixtures" / "v1" / "motionnet"
RUNTIMES = {".csi": "csi_edge", ".onnx": "onnxruntime", ".tflite": "ai_edge_litert"}


@pytest.fixture(params=RUNTIMES)
def path(request, tmp_path):
    pytest.importorskip(RUNTIMES[request.param])
    return Path(shutil.copy(STORED / f"model{request.param}", tmp_path))


def batch_for(model):
    return np.random.default_rng(0).integers(50, 900, (4, *model.input_shape, 2), np.int16)


def test_a_pickled_model_needs_no_file(path):
    model = csi_edge.load(path)
    pickled = pickle.dumps(model)
    path.unlink()
    batch = batch_for(model)
    assert np.array_equal(pickle.loads(pickled).logits(batch), model.logits(batch))


def test_a_child_that_is_forked_during_a_call_gives_the_same_answer(path):
    model = csi_edge.load(path, threads=2)
    batch, done = batch_for(model), threading.Event()
    expected = model.logits(batch)

    def keep_calling():
        while not done.is_set():
            model.logits(batch)

    def compare():
        assert np.array_equal(model.logits(batch), expected)

    caller = threading.Thread(target=keep_calling)
    caller.start()
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=compare, daemon=True) for _ in range(3)]
    for child in children:
        child.start()
    done.set()
    caller.join()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
