import numpy as np
import pytest

import csi_edge
from csi_edge.errors import InputError
from csi_edge.formats.capture import Stream
from csi_edge.formats.subcarriers import fft_tones
from csi_edge.streams.mask import live_columns

TONES = fft_tones(256)
UNUSABLE = {2, *(sign * tone for sign in (1, -1) for tone in (11, 39, 75, 103, 123, 124))}


def around(centres, lowest, highest):
    distances = range(lowest, highest + 1)
    return sorted(c + sign * d for c in centres for sign in (1, -1) for d in distances)


def capture(filled, noise=0.03, quarters=(1, 1, 1, 1)):
    """Two paths that nearly cancel at some tones, under noise, gain steps and junk."""
    random = np.random.default_rng(0)
    channel = (1 + 0.95 * np.exp(0.2j * TONES)) * np.take(quarters, (TONES + 128) // 64)
    csi = np.isin(TONES, filled) * channel + noise * random.normal(size=(64, 256, 2)) @ [1, 1j]
    csi *= 500 * random.choice([0.5, 1, 2], (64, 1))
    csi[:, [0, 1, *range(125, 132)]] = 20_000 + random.normal(0, 50, (64, 9))
    csi[:, 2] = 128
    return csi.astype(np.complex64)


def live_tones(*captures):
    columns = live_columns(
        [(Stream(csi=csi, tones=TONES, chip="43455c0"), csi) for csi in captures]
    )
    return TONES[list(columns)].tolist()


FRAMES = {
    "legacy": around([32], 1, 26),
    "HT 20": around([-96], 1, 28),
    "legacy twice": around([32, 96], 1, 26),
    "HT 40": around([-64], 2, 58),
    "legacy four times": around([-96, -32, 32, 96], 1, 26),
    "VHT 80": around([0], 2, 122),
}


@pytest.mark.parametrize("noise", [0.003, 0.2])
@pytest.mark.parametrize("frame", FRAMES)
def test_the_frame_is_found_with_its_fades(frame, noise):
    assert live_tones(capture(FRAMES[frame], noise)) == sorted(set(FRAMES[frame]) - UNUSABLE)


def test_a_faint_quarter_of_a_wide_frame_is_kept():
    assert len(live_tones(capture(FRAMES["VHT 80"], 0.003, (1, 0.05, 1, 1)))) == 233


def test_one_odd_recording_does_not_change_the_mask():
    usual, odd = capture(FRAMES["VHT 80"]), capture(FRAMES["legacy"])
    assert len(live_tones(*[usual] * 5, odd)) == 233
    assert live_tones(usual, odd) == live_tones(odd)


@pytest.mark.parametrize("size", [64, 128, 256])
def test_a_matrix_in_wire_order_with_zeroed_nulls_is_put_in_tone_order(size):
    tones = fft_tones(size)
    filled = (np.abs(tones) >= 1 + (size > 64)) & (np.abs(tones) <= size // 2 - 4 - 2 * (size > 64))
    matrix = (400 + np.random.default_rng(0).normal(0, 9, (40, size))) * filled * (1 + 1j)
    assert tones[list(matrix_columns(matrix))].tolist() == sorted(tones[filled])


def matrix_columns(matrix):
    return live_columns(
        [(Stream(csi=matrix, tones=np.arange(matrix.shape[1], dtype=np.int16)), matrix)]
    )


@pytest.mark.parametrize("shift", [0, 128])
def test_a_raw_capture_saved_as_a_matrix(shift):
    columns = matrix_columns(np.roll(np.abs(capture(FRAMES["VHT 80"])), shift, axis=1))
    assert np.roll(TONES, shift)[list(columns)].tolist() == sorted(set(FRAMES["VHT 80"]) - UNUSABLE)


def test_a_plain_matrix_loses_only_what_is_dead():
    random = np.random.default_rng(0)
    matrix = random.normal(100, 2, (64, 30))
    matrix[:, 3], matrix[:, 4], matrix[:, 5] = 0, 128, random.rayleigh(2, 64)
    matrix[:, 6] *= 50
    matrix[:, 7] /= 50
    assert matrix_columns(matrix) == (0, 1, 2, *range(7, 30))
    with pytest.raises(InputError, match="never change"):
        matrix_columns(np.ones((10, 30)))


@pytest.mark.parametrize(
    ("name", "count", "lowest", "highest"),
    [
        ("bcm4339_80_3streams.pcap", 50, -122, -70),
        ("bcm4358_40_magic4.pcap", 98, -58, 58),
        ("bcm4358_80_2x2_2019.pcap", 233, -122, 122),
        ("bcm4366c0_80_4core_ubilocate.pcap", 233, -122, 122),
        ("bcm4366c0_80_magic4.pcap", 50, -122, -70),
        ("pi_20_rssi_2g4.pcap", 51, -28, 27),
        ("pi_40_magic4_4tx.pcap", 51, -58, -4),
        ("pi_40_rssi.pcap", 51, -58, -4),
        ("pi_80_magic4.pcap", 100, -122, -6),
        ("pi_80_rssi_blockack.pcap", 100, -122, -6),
        ("pi_80_rssi_walk.pcap", 200, -122, 122),
        ("esp32tool_example.csv", 52, -58, -6),
        ("esp32tool_header.csv", 51, -26, 26),
        ("espcsi_quoted.csv", 166, 6, 58),
        ("espcsi_spaces.csv", 163, -26, 28),
    ],
)
def test_real_captures(real_data, name, count, lowest, highest):
    stream = max(csi_edge.read(real_data / "captures" / name).streams, key=len)
    tones = stream.tones[list(live_columns([(stream, stream.csi[:200])]))]
    assert (len(tones), tones[0], tones[-1]) == (count, lowest, highest)


@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize(
    "name", ["pi_40_rssi", "pi_80_magic4", "pi_80_rssi_blockack", "pi_80_rssi_walk"]
)
def test_narrow_frames_saved_as_a_matrix_keep_their_tones(real_data, name, shifted):
    stream = csi_edge.read(real_data / "captures" / f"{name}.pcap").streams[0]
    rows, shift = stream.csi[:64], shifted * len(stream.tones) // 2
    columns = matrix_columns(np.roll(np.abs(rows), shift, axis=1))
    expected = stream.tones[list(live_columns([(stream, rows)]))]
    assert np.roll(stream.tones, shift)[list(columns)].tolist() == expected.tolist()
