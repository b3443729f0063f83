"""The quick way to store small captures gives what the general reader gives, or nothing."""

import warnings
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csi_edge.formats import ReadOptions, read_chunks
from csi_edge.streams.small_captures import store_small_captures
from csi_edge.streams.store import SpillFile, Store, StoredStream, store_streams
from tests.datasets.captures import NEIGHBOUR, stream, write
from tests.formats.card_records import atheros, intel, random_csi


def content(stored):
    plain = {field.name: getattr(stored, field.name) for field in fields(StoredStream)}
    rows = stored.take(np.arange(len(stored)))
    plain |= {"info": (stored.info.key, stored.info.tones.tolist()), "blocks": rows}
    return repr({n: v.tolist() if isinstance(v, np.ndarray) else v for n, v in plain.items()})


def count_taken(paths):
    """Asserts that those are stored as the general reader stores them, without a warning."""
    quick = list(store_small_captures(paths, ReadOptions(), SpillFile.create()))
    for path, found in zip(paths, quick, strict=True):
        if found:
            with warnings.catch_warnings(action="error"):
                chunks = list(read_chunks(path))
                general = store_streams(chunks, Store())
            assert sorted(map(content, found.streams)) == sorted(map(content, general))
            assert found.skipped == chunks[0].skipped
    return sum(map(bool, quick))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    links = stream(6), stream(4, mark=1, transmitter=NEIGHBOUR), stream(6, mark=2, core=1)
    logs = {
        "intel": [intel(random_csi(3, 1 + n % 2, 30, n), n * 1000) for n in range(6)],
        "atheros": [atheros(random_csi(2, 1, 56, n), n * 1000) for n in range(6)],
    }
    for name, records in logs.items():
        (folder / name).write_bytes(b"".join(records))
    return [write(folder / "pcap", *links), *(folder / name for name in logs)]


def test_sound_files_are_taken(sound):
    assert count_taken(sound * 100) == 300


def test_others_are_left_to_the_general_reader(tmp_path):
    packets = stream(sequence=0)
    (tmp_path / "table.csv").write_text("1,2,3\n" * 50)
    paths = [
        write(tmp_path / "late", times_s=[0, 2, 1, 3]),
        write(tmp_path / "frozen", [(time_ns, packets[0][1]) for time_ns, _ in packets]),
        write(tmp_path / "retuned", stream(), stream(start_s=9, chanspec=0xD028)),
        write(tmp_path / "large", packets=4000),
        write(tmp_path / "empty", []),
        tmp_path / "table.csv",
        tmp_path / "missing",
        tmp_path,
    ]
    assert count_taken(paths) == 0


@settings(max_examples=300)
@given(st.integers(0, 2), st.integers(0, 6000), st.integers(0, 3), st.binary(max_size=3))
def test_damage_is_never_taken_in_silence(sound, number, place, removed, added):
    whole = sound[number].read_bytes()
    place %= len(whole)
    damaged = sound[number].with_name("damaged")
    damaged.write_bytes(whole[:place] + added + whole[place + removed :])
    assert count_taken([sound[number], damaged]) >= 1


def test_real_captures(real_data):
    paths = [*real_data.glob("captures/*.pcap"), *real_data.glob("cases/*.[dc][as][ti]")]
    assert count_taken(paths) > len(paths) / 2
