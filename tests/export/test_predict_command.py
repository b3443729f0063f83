import json

import numpy as np
import pytest

from csi_edge import InputError, load
from csi_edge.datasets.loading import load_dataset


def test_each_file_gets_the_answer_that_its_training_window_gets(cli, exported, model_path):
    model = load(model_path)
    dataset = load_dataset(exported.data, spec=model.spec)
    examples = dataset.examples[::5]
    files = [exported.data / example.file for example in examples]
    status, out, err = cli("predict", model_path, *files, "--json")
    assert (status, err) == (0, "")
    found = json.loads(out)["predictions"]
    assert [item["file"] for item in found] == list(map(str, files))
    expected = model.probabilities(dataset.windows(examples, model.spec))
    np.testing.assert_allclose([[*item["probabilities"].values()] for item in found], expected)
    assert [item["label"] for item in found] == [model.decide(row).label for row in expected]
    assert np.mean(expected.argmax(1) == dataset.targets(examples, model.spec)) > 0.7


def test_a_folder_and_python_give_the_same_answers(cli, exported, tmp_path):
    model = load(exported.folder / "model.csi")
    status, out, err = cli("predict", model.path, exported.data, "--json")
    found = json.loads(out)["predictions"]
    assert (status, err) == (0, "")
    assert {each["file"] for each in found} == set(map(str, exported.data.glob("*/*.pcap")))
    answer = model.predict_file(found[7]["file"])
    assert answer._asdict().items() <= found[7].items()
    with pytest.raises(InputError, match="are 2 recordings"):
        model.predict_file(found[0]["file"], found[1]["file"])
    with pytest.raises(InputError, match="no frames from 02:00:00:00:00:99"):
        model.predict_file(found[0]["file"], transmitter="02:00:00:00:00:99")
    assert cli("predict", model.path, tmp_path).err.endswith("holds no recordings\n")


def test_text_is_a_line_for_each_file_whatever_its_name(cli, exported, tmp_path):
    odd = tmp_path / "two\nlines\t.pcap"
    odd.write_bytes(next(exported.data.glob("*/*.pcap")).read_bytes())
    status, out, _ = cli("predict", exported.folder / "model.csi", odd)
    [line] = out.splitlines()
    name, label, confidence = line.split("\t")
    assert (status, name) == (0, f"{tmp_path}/two\\nlines\\t.pcap")
    assert label in (*load(exported.folder / "model.csi").labels, "unknown")
    assert 1 / 3 <= float(confidence) <= 1


@pytest.mark.parametrize("case", ["missing", "empty", "text", "narrow", "short", "model"])
def test_a_bad_recording_gets_one_line_and_no_label(cli, exported, tmp_path, case):
    path, model = tmp_path / "bad.npy", exported.folder / "model.csi"
    contents = {"empty": b"", "text": b"hello\n", "model": model.read_bytes()}
    shapes = {"narrow": (2, 120, 30), "short": (2, 5, 64)}
    if case in contents:
        path.write_bytes(contents[case])
    elif case in shapes:
        np.save(path, np.random.default_rng(0).random(shapes[case]))
    status, out, err = cli("predict", model, path)
    assert (status, out) == (2, "")
    assert str(path) in err.splitlines()[-1]


def test_a_bad_file_does_not_cost_the_others_their_answers(cli, exported, tmp_path):
    first, last, *_ = exported.data.glob("*/*.pcap")
    bad = tmp_path / "missing.pcap"
    status, out, err = cli("predict", exported.folder / "model.csi", first, bad, last, "--json")
    document = json.loads(out)
    assert [item["file"] for item in document["predictions"]] == [str(first), str(last)]
    assert (status, err) == (2, f"csi-predict: {document['errors'][0]}\n")
    assert str(bad) in err


def test_predict_file_takes_the_options_as_the_command_does(exported):
    model, take = load(exported.folder / "model.csi"), min(exported.data.rglob("*.pcap"))
    typed = {"receivers": ", ".join(model.spec.receivers), "packet_rate": 30}
    assert model.predict_file(take, **typed) == model.predict_file(take)
    for keyword in ("window", "recievers"):
        with pytest.raises(InputError, match=f"no data option '{keyword}'"):
            model.predict_file(take, **{keyword: "1"})
