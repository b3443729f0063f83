"""A bad signal gets the same verdict as a file, as an array and live."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import csi_edge
from csi_edge import CsiWarning, InputError, _streams
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.live import Degraded, Drift, Recognizer, SignalLost, Unknown
from csi_edge.live.timeline import find_events
from tests.live.shifts import LABELS, QUICK, TRUE, labels, of_type, patched, recognise, write

RATE_HZ = 15
OTHER_MAC = "02:00:00:00:00:99"


@pytest.fixture(scope="module")
def take(model, packets):
    """A window's worth of packets, with the first motion in their middle."""
    start_ns = (TRUE[0].start + TRUE[0].end - model.spec.packets / RATE_HZ) / 2 * 1e9
    return [p for p in packets if p.time_ns >= start_ns][: 2 * model.spec.packets]


@pytest.fixture
def window(model, take, tmp_path):
    ((_, timeline),) = read_recordings([write(tmp_path / "take.pcap", take)], model.spec)
    return timeline.cut(0, model.spec.packets).astype(np.float32).view(np.complex64)[..., 0]


def verdict(ask, *given):
    """The label, and whether the user was told of anything. A refusal is `unknown` too."""
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        try:
            return ask(*given).label, bool(told)
        except InputError:
            return "unknown", True


def frozen(csi, receivers, start, stop, times=1):
    csi, first = csi.copy(), round(start * csi.shape[1])
    csi[receivers, first : round(stop * csi.shape[1])] = csi[receivers, first : first + 1]
    csi[receivers, first : round(stop * csi.shape[1])] *= times
    return csi


BOTH, SECOND = slice(None), slice(1, 2)
HARMS = {
    "none": (lambda csi: csi, LABELS[0], False),
    "a blink": (lambda csi: frozen(csi, BOTH, 0.5, 0.52), LABELS[0], False),
    "zeros": (np.zeros_like, "unknown", True),
    "zeros with signs": (lambda csi: csi * np.float32(0), "unknown", True),
    "one packet": (lambda csi: frozen(csi, BOTH, 0, 1), "unknown", True),
    "mostly frozen": (lambda csi: frozen(csi, BOTH, 0.1, 0.9), "unknown", True),
    "mostly zeros": (lambda csi: frozen(csi, BOTH, 0.15, 1, times=0), "unknown", True),
    "frozen in the motion": (lambda csi: frozen(csi, BOTH, 0.4, 0.65), "unknown", True),
    "a receiver of zeros": (lambda csi: frozen(csi, SECOND, 0, 1, times=0), LABELS[0], True),
    "a receiver freezes": (lambda csi: frozen(csi, SECOND, 0.05, 1), LABELS[0], True),
    "halves swapped": (lambda csi: np.fft.fftshift(csi, axes=2), "unknown", True),
}


@pytest.mark.parametrize("name", HARMS)
def test_files_arrays_and_live_samples_get_one_verdict(model, window, tmp_path, name):
    harm, label, is_told = HARMS[name]
    csi = harm(window)
    time_ns = np.arange(csi.shape[1]) * 10**9 // RATE_HZ + 1_700_000_000 * 10**9
    np.savez(tmp_path / "take.npz", csi=csi, time_ns=time_ns)
    model = replace_spec(model, receivers=("0", "1"))
    assert verdict(model.predict_file, tmp_path / "take.npz") == (label, is_told)
    pairs = np.stack([csi.real, csi.imag], axis=-1).astype(np.int16)
    for form in csi, csi.astype(np.complex128), np.asfortranarray(csi), pairs:
        assert verdict(model.predict, form) == (label, is_told)
    # Live recognition needs some rest around the motion.
    rest = np.take(csi, np.r_[0:10, 8:0:-1], axis=1)
    recognizer = Recognizer(model, QUICK)
    found = recognizer.feed_csi(np.hstack([rest, rest, csi, rest, rest])) + recognizer.finish()
    assert labels(found) == [label] * (label != "unknown")
    assert bool(of_type(found, SignalLost, Degraded)) == is_told


def replace_spec(model, **changes):
    about = replace(model.description, spec=replace(model.spec, **changes))
    return type(model)(model.path, model._file._replace(description=about), model._open_backend)


def test_only_the_bad_windows_of_a_batch_lose_their_answers(model, window):
    with pytest.warns(CsiWarning, match="every packet is the same"):
        found = model.probabilities([window, 0 * window, window])
    np.testing.assert_allclose(found[[0, 2]], [model.probabilities(window)] * 2)
    np.testing.assert_allclose(found[1], 1 / len(model.labels))


def test_a_model_that_needs_all_receivers_does_not_answer_without_one(gated_model_path, window):
    model = csi_edge.load(gated_model_path)
    window = np.resize(window.swapaxes(0, 1), (model.spec.packets, 2, 128)).swapaxes(0, 1)
    assert verdict(model.predict, frozen(window, SECOND, 0, 1)) == ("unknown", True)
    assert verdict(model.predict, frozen(window, SECOND, 0.2, 0.9)) == ("unknown", True)


def test_an_outage_hides_a_motion_from_a_file_as_it_does_live(cli, model_path, take, tmp_path):
    middle, lost = len(take) // 2, 3 * RATE_HZ  # packets of both receivers: 1.5 s
    path = write(tmp_path / "1.pcap", take[:middle] + take[middle + 2 * lost :])
    (answer,) = json.loads(cli("predict", model_path, path, "--json").out)["predictions"]
    assert (answer["label"], answer["reason"]) == ("unknown", "too many packets are missing")
    (found,) = json.loads(cli("predict", model_path, path, "--timeline", "--json").out)["timelines"]
    assert not found["events"] and found["notices"]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda csi, times: (np.abs(csi) - 20, times), "negative"),
        (lambda csi, times: (csi * 1e16, times), "above 1e"),
        (lambda csi, times: (csi, 0 * times), "does not advance"),
        (lambda csi, times: (csi, -times), "does not advance"),
    ],
)
@pytest.mark.parametrize("at_once", [1, 1000])
def test_live_samples_that_a_file_could_not_hold_are_refused(window, harm, cause, at_once):
    csi, times = harm(window, np.arange(window.shape[1]) / RATE_HZ)
    recognizer = Recognizer(None)
    with pytest.raises(InputError, match=cause):
        for first in range(0, len(times), at_once):
            recognizer.feed_csi(csi[:, first : first + at_once], times[first : first + at_once])


@pytest.mark.parametrize(
    ("every", "in_a_row", "is_change"),
    [(600, 1, 0), (101, 1, 0), (500, 4, 0), (5, 1, 1), (40, 20, 1)],
)
@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
def test_stray_packets_are_no_change_of_channel(
    model, packets, take, tmp_path, every, in_a_row, is_change
):
    def with_strays(packets):
        strays = patched(packets, 14, b"\x2e\xd8")
        return [strays[n] if n % every < in_a_row else p for n, p in enumerate(packets)]

    path = write(tmp_path / "1.pcap", with_strays(packets))
    ((_, timeline),) = read_recordings([path], model.spec)
    for found in (
        recognise(model, with_strays(packets))[0],
        list(find_events(model, timeline.recording)),
    ):
        assert labels(found) == ([] if is_change else LABELS)
        assert bool(of_type(found, Drift)) == is_change
    label = model.predict_file(write(tmp_path / "2.pcap", with_strays(take))).label
    assert label == ("unknown" if is_change else LABELS[0])


@pytest.mark.parametrize("is_named", [False, True])
def test_another_transmitter_gets_labels_only_if_it_is_named(
    cli, model, model_path, packets, take, tmp_path, is_named
):
    other = bytes.fromhex(OTHER_MAC.replace(":", ""))
    options = DataOptions(transmitter=OTHER_MAC.upper() if is_named else None)
    live = recognise(model, patched(packets, 4, other), options=options)[0]
    assert labels(live) == LABELS * is_named
    assert len([each for each in of_type(live, Unknown) if OTHER_MAC in each.reason]) == len(
        LABELS
    ) * (not is_named)

    path = write(tmp_path / "1.pcap", patched(take, 4, other))
    command = "predict", model_path, path, "--json", *("--transmitter", OTHER_MAC) * is_named
    (answer,) = json.loads(cli(*command).out)["predictions"]
    assert answer["label"] == (LABELS[0] if is_named else "unknown")
    assert ("--transmitter" in (answer["reason"] or "")) != is_named
    write(path, patched(packets, 4, other))
    (timeline,) = json.loads(cli(*command, "--timeline").out)["timelines"]
    assert [each["label"] for each in timeline["events"]] == LABELS * is_named


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(0, 6), st.integers(0, 6))
def test_the_quick_look_finds_every_long_repeat(lengths, most_padding, most_repeats):
    rows = np.arange(len(lengths), dtype=np.float32).repeat(lengths)[:, None]
    assert _streams.repeated_packets(rows).sum() == sum(lengths) - len(lengths)
    padding = sum(lengths) - 1 if len(lengths) == 1 else lengths[0] + lengths[-1] - 2
    is_suspect = padding > most_padding or max(lengths[1:-1], default=0) - 1 > most_repeats
    found = _streams.suspect_windows(rows[None, None], most_padding, most_repeats, np.int32([]), 1)
    assert found == [0] * is_suspect
