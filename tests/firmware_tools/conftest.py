"""A stand-in Pi: a system root with the files that we read and scripts for the programs we run.

The scripts follow the sources and the published output of the real programs. They keep the
radio's state in files, and so they notice steps that come in the wrong order.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from csi_edge.firmware_tools.pi.system import ROOT_VARIABLE

NEXMON = "7.45.189 (nexmon.org/csi: a975-1)"
STOCK = "7.45.265 (28bca26 CY)"
FIRMWARE_FILE = "lib/firmware/cypress/cyfmac43455-sdio.bin"
SWITCH = "sys/class/net/wlan0/phy80211/rfkill0/soft"

PROGRAMS = {
    "nexutil": f'exec "{sys.executable}" -IS "{Path(__file__).with_name("nexutil.py")}" "$@"',
    # When the device returns, systemd-rfkill restores its switch and NetworkManager adopts it.
    "modprobe": f"""
        [ "$1" = -r ] && exit 0
        cp ../{FIRMWARE_FILE} running; cp saved_switch ../{SWITCH}; rm -f crashed
        echo 0x1002 > flags; echo 1001 > chanspec; echo 00 > collect; echo 0 > monitor
        : > managed""",
    "nmcli": """
        case "$*" in
          *"managed no") rm -f managed ;;
          *"managed yes") : > managed ;;
          "radio wifi on") rm -f wifi_off ;;
        esac""",
    "wpa_cli": "rm -f managed",
    "ip": f"""
        [ "$1" = -json ] && exec cat addresses
        [ -e late_block ] && rm late_block && echo 1 > ../{SWITCH}
        grep -q 1 ../{SWITCH} && echo "Operation not possible due to RF-kill" && exit 2
        echo 0x1003 > flags""",
    "iw": '[ "$1" != reg ] || cat country',
    "rfkill": f"echo 0 > ../{SWITCH}",
    "getcap": 'echo "$1 $(cat capabilities)"',
    "dmesg": 'echo "brcmfmac: Firmware: BCM4345/6 wl0: Aug 29 2023 version $(cat running) FWID 01"',
    "ss": "cat sessions",
    "systemctl": "",
}
FILES = {
    "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.5\0",
    "proc/sys/kernel/osrelease": "6.12.47+rpt-rpi-v8",
    "proc/sys/net/ipv4/conf/all/rp_filter": "0",
    "proc/sys/net/ipv4/conf/wlan0/rp_filter": "0",
    "sys/class/net/wlan0/phy80211/rfkill0/hard": "0",
    SWITCH: "0",
    "state/saved_switch": "0",
    "state/flags": "0x1003",
    "sys/class/net/wlan0/device": "",
    "sys/class/net/eth0/device": "",
    "sys/module/brcmfmac_cyw": "",
    "run/NetworkManager": "",
    FIRMWARE_FILE: NEXMON,
    "state/running": NEXMON,
    "state/chanspec": "1001",
    "state/collect": "00",
    "state/monitor": "0",
    "state/country": "country DE: DFS-ETSI",
    **{f"state/{name}": "" for name in ("managed", "capabilities", "sessions", "calls")},
}


class StandInPi:
    def __init__(self, root):
        self.root = root
        for path, text in FILES.items():
            self.write(path, text)
        for name, script in PROGRAMS.items():
            self.install(name, script)
        (root / "sys/class/net/wlan0/flags").symlink_to(root / "state/flags")
        self.connect(eth0="192.0.2.5", wlan0="198.51.100.5")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text + "\n" * bool(text))

    def install(self, name, script):
        prologue = f'#!/bin/sh\ncd "{self.root}/state"\necho "{name} $*" >> calls\n'
        self.write(f"usr/bin/{name}", prologue + script)
        (self.root / "usr/bin" / name).chmod(0o755)

    def connect(self, **addresses):
        links = [
            {"ifname": name, "flags": ["LOWER_UP"], "addr_info": [{"local": a, "scope": "global"}]}
            for name, a in addresses.items()
        ]
        self.write("state/addresses", json.dumps(links))

    def use_firmware(self, installed=NEXMON, running=STOCK):
        self.write(FIRMWARE_FILE, installed)
        self.write("state/running", running)

    def state(self, name):
        path = self.root / "state" / name
        return path.read_text().strip() if path.exists() else None

    def calls(self, *programs):
        calls = self.state("calls").splitlines()
        return [call for call in calls if not programs or call.split()[0] in programs]


@pytest.fixture(autouse=True)
def no_real_system(tmp_path, monkeypatch):
    """No test here can reach this machine's programs, even one that forgets to ask for `pi`."""
    monkeypatch.setenv(ROOT_VARIABLE, str(tmp_path / "pi"))
    for name in ("SSH_CONNECTION", "SUDO_UID", "CSI_EDGE_MQTT_PASSWORD"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def pi(tmp_path):
    return StandInPi(tmp_path / "pi")


@pytest.fixture
def hang_ends_soon(monkeypatch, pi):
    """Gives up on nexutil as soon as it hangs, however busy the machine is."""
    real = subprocess.run

    def run(command, **options):
        if not command[0].endswith("nexutil"):
            return real(command, **options)
        assert options.pop("timeout") < 60
        with subprocess.Popen(command, **options) as process:
            while process.poll() is None:
                if pi.state("hung") is not None:
                    process.kill()
                    (pi.root / "state/hung").unlink()
                    raise subprocess.TimeoutExpired(command, 0)
                time.sleep(0.002)
            return subprocess.CompletedProcess(command, process.returncode, process.stdout.read())

    monkeypatch.setattr(subprocess, "run", run)
