import json

import pytest

from csi_edge.bench import device
from csi_edge.bench.device import read_device, spoilers

CLOCK = "sys/devices/system/cpu/cpu0/cpufreq"
TEMPERATURE = "sys/class/thermal/thermal_zone0/temp"
BOARD = "sys/firmware/devicetree/base/model"
HEALTHY_PI = {
    BOARD: "Raspberry Pi 4 Model B Rev 1.4\0",
    "proc/cpuinfo": "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd08\n",
    f"{CLOCK}/scaling_governor": "performance\n",
    f"{CLOCK}/scaling_cur_freq": "1800000\n",
    f"{CLOCK}/scaling_max_freq": "1800000\n",
    f"{CLOCK}/cpuinfo_max_freq": "1800000\n",
    TEMPERATURE: "51608\n",
    "sys/class/hwmon/hwmon1/name": "rpi_volt\n",
    "sys/class/hwmon/hwmon1/in0_lcrit_alarm": "0\n",
}


@pytest.fixture
def pi(tmp_path, monkeypatch):
    """Sets the state of a stand-in /sys tree and vcgencmd, and reads it."""
    monkeypatch.setattr(device, "ROOT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))

    def read(changes=(), firmware="throttled=0x0"):
        files = HEALTHY_PI | dict(changes) | {"vcgencmd": f"#!/bin/sh\necho '{firmware}'\n"}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        (tmp_path / "vcgencmd").chmod(0o755)
        return read_device()

    return read


def test_a_healthy_pi(pi):
    state = pi()
    assert (state.board, state.cpu) == ("Raspberry Pi 4 Model B Rev 1.4", "Cortex-A72")
    assert (state.governor, state.clock_mhz, state.temperature_c) == ("performance", 1800, 51.608)
    assert state.throttled_now == state.throttled_since_boot == ()
    assert spoilers(state, state) == []


@pytest.mark.parametrize(
    ("changes", "firmware", "cause"),
    [
        ({}, "throttled=0x50005", "throttled, under-voltage; use a stronger power supply"),
        ({}, "throttled=0x80000", "soft temperature limit; cool the board"),
        ({TEMPERATURE: "82300"}, "throttled=0x0", "reached 82 C"),
        ({f"{CLOCK}/scaling_max_freq": "600000"}, "throttled=0x0", "600 of 1800 MHz"),
        ({f"{CLOCK}/scaling_governor": "powersave"}, "throttled=0x0", "powersave governor"),
        ({"sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1"}, "no access", "under-voltage"),
    ],
)
def test_what_happens_during_a_timing_spoils_it(pi, changes, firmware, cause):
    [found] = spoilers(pi(), pi(changes, firmware))
    assert cause in found


def test_throttling_that_ended_earlier_spoils_nothing(pi):
    state = pi(firmware="throttled=0x50000")
    assert state.throttled_since_boot == ("under-voltage", "throttled")
    assert spoilers(state, state) == []


def test_other_machines_are_not_judged_as_a_pi(pi, tmp_path, monkeypatch):
    state = pi({BOARD: "Another board", f"{CLOCK}/scaling_governor": "powersave", TEMPERATURE: ""})
    assert (state.throttled_now, state.temperature_c, spoilers(state, state)) == (None, None, [])
    monkeypatch.setattr(device, "ROOT", tmp_path / "nothing")
    assert (read_device().board, read_device().governor) == (None, None)


def test_csi_bench_reports_the_board_and_warns(cli, exported, pi):
    pi(firmware="throttled=0x50005")
    arguments = "bench", exported.folder / "model.csi", "--runs", 5
    status, out, err = cli(*arguments)
    assert status == 0
    assert "Raspberry Pi 4 Model B Rev 1.4, performance governor, 1800 MHz, 52 C" in out
    assert "throttling now: under-voltage and throttled" in out
    assert "warning: the timings are spoiled" in err
    assert len(json.loads(cli(*arguments, "--json").out)["spoiled_by"]) == 1
