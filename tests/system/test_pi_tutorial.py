"""The Pi tutorial's own commands, on Debian for arm64 with systemd. Run by `make test-system`.

A simulated shift, played into wlan0, takes the place of the radio. Options that a test appends
shorten a job, and override those of the page.
"""

import csv
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from csi_edge.datasets.simulator import Setup, Shift, write_shift
from pi_wheels.build import newest_wheel
from tests.firmware_tools.conftest import FIRMWARE_FILE, NEXMON
from tests.pages import ROOT, blocks
from tests.system.image import TARGET, ensure_image
from tests.system.machine import Machine

pytestmark = pytest.mark.wheels

DAY = 86_400
CELL = Setup("motions", receivers=1, classes=("Arc", "SLFW", "Triangle"))
SHIFTS = {
    "taught": Shift(CELL, 300, seed=1),
    "faulty": Shift(CELL, 120, 2, faults=0.3, fault_kinds=("stalled",)),
    "short": Shift(CELL, 40, seed=3),
}
LINES = "".join(blocks(ROOT / "docs/tutorial-pi.md", "sh")).splitlines()
SETUP, TRAFFIC, _, _, RECORD, TEACH, NAME, MONITOR, SUMMARISE = LINES
INSTALL = next(b for b in blocks(ROOT / "docs/install.md", "sh") if ".whl" in b).splitlines()
IN_ORDER = dict.fromkeys(event.label for event in SHIFTS["taught"].events())
NAMES = dict(zip(IN_ORDER, NAME.split()[-1].split(","), strict=True))


def motions(shift):
    found = [NAMES[event.label] for event, _ in SHIFTS[shift].cycles()]
    assert len(found) >= 2
    return found


def gather_files(home):
    """The wheel, what pip would fetch for it, and the radio with its shifts."""
    wheel = shutil.copy(newest_wheel(TARGET, ROOT / "dist"), home)
    fetch = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", home / "index"]
    fetch += ["--only-binary=:all:", f"--python-version={TARGET.python}", f"{wheel}[live]"]
    fetch += [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
    subprocess.run([*fetch, "--platform=manylinux2014_aarch64"], check=True)
    for unwanted in (*home.glob("index/csi_edge-*"), *home.glob("index/numpy-*")):
        unwanted.unlink()
    for name, shift in SHIFTS.items():
        shutil.move(write_shift(home.parent / name, shift), home / f"{name}.pcap")
    shutil.copy(Path(__file__).with_name("radio.py"), home)
    shutil.copy(ROOT / "tests/firmware_tools/nexutil.py", home)


@pytest.fixture(scope="module")
def pi(tmp_path_factory):
    """Installed, taught and monitoring. Each test leaves it so."""
    assert shutil.which("qemu-system-aarch64"), "install Debian's package qemu-system-arm"
    first_own = next(place for place, line in enumerate(INSTALL) if ".whl" in line)
    kernel, disk = ensure_image(ROOT / "build/system", INSTALL[:first_own])
    home = tmp_path_factory.mktemp("home", numbered=False)
    gather_files(home)
    subprocess.run(["cp", "--sparse=always", disk, home.parent], check=True)
    pi = Machine(kernel, home.parent / disk.name)
    pi.insert(pi=home)
    try:
        pi.start(time.time())
        pi.run("sudo cat /dev/nvme0n2 | tar -x --touch --strip-components=1")
        for line in INSTALL[first_own:]:
            pi.run(line)
        pi.run("sudo systemd-run python3 $PWD/radio.py $PWD/taught.pcap")
        assert "BAD" not in pi.run(f"{RECORD} --seconds 300")
        for line in (TEACH, NAME, MONITOR):
            pi.run(line)
        yield pi
    finally:
        pi.kill()
        (home.parent / disk.name).unlink()


def play(pi, shift):
    pi.run(f"sudo python3 radio.py {shift}.pcap && sleep 5")


def fetch(pi, path):
    return pi.run(f"wget -qO- http://127.0.0.1:8080{path}")


def stored_events(pi):
    rows = csv.DictReader(pi.run(f"{SUMMARISE} --by event --csv").splitlines())
    return [row for row in rows if row["type"] == "event"]


def labels(events):
    return [each["label"] for each in events]


def clock(pi):
    return int(pi.run("date +%s"))


def reboot(pi):
    """From then on, time does not jump ahead while the guest waits for its disk."""
    later = clock(pi) + 60
    pi.end_with("sudo reboot")
    pi.start(later, skips_waits=False)


def test_the_service_counts_cycles_and_serves_the_page(pi):
    before = json.loads(fetch(pi, "/history"))["cell"]["total"]
    play(pi, "faulty")
    stored = labels(stored_events(pi))
    assert stored[before:] == motions("faulty")
    summary = pi.run(SUMMARISE)
    for label in set(stored):
        assert re.search(rf"^{label} +{stored.count(label)} ", summary, re.MULTILINE)

    assert "<title>csi-live</title>" in fetch(pi, "/")
    assert json.loads(fetch(pi, "/state"))["status"]["problems"] == {}
    shown = json.loads(fetch(pi, "/history"))
    assert shown["cell"]["total"] == before + len(motions("faulty"))
    stalls = [each for each in shown["findings"] if each.get("kind") == "stalled"]
    assert len(stalls) == sum(bool(fault) for _, fault in SHIFTS["faulty"].cycles()) > 0
    assert all(each["has_picture"] for each in stalls)
    assert 'csi_edge_events_total{label="pick"}' in fetch(pi, "/metrics")
    assert pi.run("ps=$(systemctl show -P MainPID csi-live); stat -c %U /proc/$ps") == "pi\n"


def test_a_service_that_cannot_start_is_refused_and_the_old_one_goes_on(pi):
    unit = pi.run("systemctl cat csi-live")
    refusal = pi.run(f"{MONITOR} --overwrite --web 80", status=2)  # only root may take that port
    assert "cannot serve there: Permission denied" in refusal
    assert pi.run("systemctl cat csi-live") == unit
    pi.wait_until("wget -qO /dev/null http://127.0.0.1:8080/state")


def test_the_advice_for_a_missing_extra_works(pi):
    with_mqtt = f"{MONITOR} --overwrite --mqtt mqtt://127.0.0.1"
    pi.run(f"cd / && {pi.run(with_mqtt, status=2).partition('run: ')[2].strip()}")
    pi.run(with_mqtt)


def test_all_four_services_come_back_after_a_reboot(pi):
    # The stand-in for nexutil keeps the chip's state in the folder that it runs in.
    chip = {"running": NEXMON, "flags": "0x1003", "chanspec": "1001", "collect": "00", "monitor": 0}
    files = {f"/chip/{name}": text for name, text in chip.items()} | {f"/{FIRMWARE_FILE}": NEXMON}
    scripts = {"nexutil": 'cd /chip; python3 -IS ~pi/nexutil.py "$@"', "modprobe": "", "rfkill": ""}
    files |= {f"/usr/local/sbin/{name}": f"#!/bin/sh\\n{text}" for name, text in scripts.items()}
    for path, text in files.items():
        pi.run(f"printf '{text}\\n' | sudo install -D /dev/stdin {path}")
    pi.run(SETUP)
    pi.run(TRAFFIC.replace("192.0.2.7", "127.0.0.1"))
    pi.run("sudo csi-relay --to 127.0.0.1:5500 --service install")
    pi.run("echo 00 | sudo tee /chip/collect")
    before = labels(stored_events(pi))

    reboot(pi)
    assert pi.run("systemctl is-active csi-{setup,traffic,relay,live}").split() == ["active"] * 4
    assert pi.run("cat /chip/collect") == "01"
    pi.run("sudo csi-setup --undo && sudo csi-traffic --service remove")
    pi.run("sudo csi-relay --service remove")
    assert pi.run("ls /etc/systemd/system | grep csi-") == "csi-live.service\n"
    assert json.loads(fetch(pi, "/history"))["cell"]["total"] == len(before)


def test_a_rebooted_machine_counts_on_and_loses_at_most_a_second_when_killed(pi):
    if pi.skips_waits:
        reboot(pi)
    before = labels(stored_events(pi))
    pi.run("sudo systemd-run csi-record $PWD/cut.pcap --seconds 1200")
    pi.run("sudo systemd-run python3 $PWD/radio.py $PWD/short.pcap")
    journal = "sudo journalctl --follow --lines=0 --output=cat --unit=csi-live 2>/dev/null"
    lines = pi.run(f"""grep --max-count=2 '"type": "event"' < <({journal})""").splitlines()
    told = [json.loads(line) for line in lines]
    assert labels(told) == motions("short")[:2]
    killed_at = told[-1]["time"] + 0.95
    pi.run(f"while ((${{EPOCHREALTIME/./}} < {killed_at * 1e6:.0f})); do sleep 0.01; done")
    pi.kill()

    pi.start(killed_at + 60)
    assert labels(stored_events(pi)) == before + labels(told)
    last = "import csi_edge; print(csi_edge.read('cut.pcap').streams[0].time_ns[-1] / 1e9)"
    assert float(pi.run(f'.venv/bin/python -W ignore -c "{last}"')) > killed_at - 1
    play(pi, "short")
    assert labels(stored_events(pi)) == before + labels(told) + motions("short")


def test_cycles_move_to_the_right_day_when_the_clock_is_set(pi):
    pi.run("sudo systemctl restart csi-live")
    earlier = stored_events(pi)
    play(pi, "short")
    assert json.loads(fetch(pi, "/state"))["is_clock_unset"]
    pi.run("sudo date -s '+3 days' && sleep 5")
    play(pi, "short")
    assert stored_events(pi)[: len(earlier)] == earlier
    # By the hourly sums, and by the rows.
    (summary,) = json.loads(pi.run(f"{SUMMARISE} --since $(date -Id -d '-1 day') --json"))["items"]
    yesterday, shown = clock(pi) - DAY, json.loads(fetch(pi, "/history"))["events"]
    moved = [each for each in shown if each["start"] > yesterday]
    assert summary["events"] == len(moved) == 2 * len(motions("short"))
