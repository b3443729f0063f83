"""The stored form of a taught model: it opens in every later release, and damage is an error."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import csi_edge
from csi_edge.runtime.container import read_model
from csi_edge.runtime.native_file import Stage
from csi_edge.runtime.taught import TaughtModel
from tests.teaching.cell import messages_of

# Never regenerated. Both follow the same recording.
SECOND, STORED = (Path(__file__).parents[1] / f"fixtures/taught-v{n}" for n in (2, 3))
VERSIONS = pytest.mark.parametrize("folder", [SECOND, STORED], ids=["v2", "v3"])
ODD_NUMBERS = [None, -1, 0, 0.5, 2, 1e9, 1e299]


@VERSIONS
def test_the_stored_model_follows_the_stored_recording_as_it_did(cli, folder):
    line = "predict", folder / "cell.csi", SECOND / "shift.pcap.gz", "--timeline", "--json"
    outcome = cli(*line)
    [found] = json.loads(outcome.out)["timelines"]
    assert outcome.err.count("teach it again") == (folder == SECOND)
    assert [each["start"] for each in found["parts"]] == [e["start"] for e in found["events"]]
    expected = json.loads((folder / "expected.json").read_text())
    assert csi_edge.load(folder / "cell.csi").summary() == expected["motions"]
    for part, name in (("events", "label"), ("deviations", "kind")):
        assert [each[name] for each in found[part]] == [each[name] for each in expected[part]]
        starts = [each["start"] for each in expected[part]]
        assert [each["start"] for each in found[part]] == pytest.approx(starts, abs=0.3)


def damaged(stage):
    for name in stage.numbers:
        for value in ODD_NUMBERS:
            numbers = {**stage.numbers, name: value}
            yield Stage(
                stage.type, {k: v for k, v in numbers.items() if v is not None}, stage.arrays
            )
    for name, array in stage.arrays.items():
        reshaped = array[:1], array[:0], array[..., :1], array[None], array.astype(np.int8)
        for other in (*reshaped, *(np.full_like(array, e) for e in (0, -1, 1e11, 1e30, np.nan))):
            yield Stage(stage.type, stage.numbers, {**stage.arrays, name: other})
    yield Stage("head", stage.numbers, stage.arrays)
    yield Stage(stage.type, stage.numbers, {})


@VERSIONS
@pytest.mark.filterwarnings("error", "ignore:.*teach it again")
def test_every_stored_number_and_array_with_odd_values_is_refused_or_runs(folder):
    file, refused, ran = read_model(folder / "cell.csi"), 0, 0
    streams = csi_edge.read(SECOND / "shift.pcap.gz").streams
    stages = file.content.stages
    for place in range(2 + (folder == STORED)):
        for stage in damaged(stages[place]):
            content = file.content._replace(stages=[*stages[:place], stage, *stages[place + 1 :]])
            try:
                model = TaughtModel(STORED, file._replace(content=content))
            except csi_edge.InputError:
                refused += 1
                continue
            with suppress(csi_edge.InputError):
                json.dumps(
                    [each.to_dict() for each in messages_of(model, streams)], allow_nan=False
                )
                json.dumps(model.summary(), allow_nan=False)
                ran += 1
    assert refused > 80 and ran > 20


def test_a_cut_file_is_refused(cli, tmp_path):
    (tmp_path / "cut.csi").write_bytes((STORED / "cell.csi").read_bytes()[:-5])
    assert "cut short" in cli("info", tmp_path / "cut.csi").err
