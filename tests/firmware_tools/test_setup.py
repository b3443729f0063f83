import os
import re

import pytest

from csi_edge import InputError
from csi_edge.cli import setup as command
from csi_edge.firmware_tools.pi.parameters import Parameters, parse_channel
from csi_edge.firmware_tools.pi.system import System
from csi_edge.formats.capture import channel_name
from tests.firmware_tools.conftest import NEXMON, STOCK

CHANGING = "rfkill", "modprobe", "nmcli", "wpa_cli", "iw", "systemctl"
UNIT = "etc/systemd/system/csi-setup.service"


def test_the_published_parameter_blocks(cli, pi):
    assert Parameters(parse_channel("36/80")).encode() == "KuABEQ" + "A" * 40 + "=="
    macs = "--transmitter", "00:11:22:33:44:55", "--transmitter", "AA-BB-AA-BB-AA-BB"
    outcome = cli("setup", "--channel", "157/80", "--frame-type", "0x88", *macs, "--dry-run")
    assert "-vm+IBEQGIAgAAESIzRFWqu6q7qrsAAAAAAAAAAAAAAAAAAA==\n" in outcome.out


def test_every_channel_reads_back_as_typed():
    known = {"6": 0x1006, "36/20": 0xD024, "36/40": 0xD826, "157 / 80 MHz": 0xE29B}
    assert {text: parse_channel(text) for text in known} == known
    accepted = 0
    for text in (f"{number}/{width}" for number in range(200) for width in (20, 40, 80, 160)):
        try:
            assert channel_name(parse_channel(text)) == text
            accepted += 1
        except InputError:
            pass
    assert accepted == 13 + 25 + 24 + 24


def test_setup_tunes_the_radio_and_undo_gives_it_back(cli, pi):
    pi.use_firmware()
    assert cli("setup", "--channel", "36/80").status == 0
    state = "chanspec", "collect", "monitor", "managed"
    assert [pi.state(name) for name in state] == ["e02a", "01", "1", None]
    assert pi.calls("modprobe") == ["modprobe -r brcmfmac_cyw", "modprobe brcmfmac_cyw"]
    assert cli("setup", "--undo").status == 0
    assert [pi.state(name) for name in state] == ["1001", "00", "0", ""]


def test_a_kernel_that_needs_nexmons_driver_is_left_alone(cli, pi):
    pi.write("proc/sys/kernel/osrelease", "5.10.92-v7l+")
    outcome = cli("setup", "--channel", "6")
    assert (outcome.status, pi.calls(*CHANGING)) == (1, [])
    assert "Bookworm" in outcome.err


@pytest.mark.parametrize("name", ["saved_switch", "late_block"])
def test_a_block_that_returns_with_the_device_is_lifted(cli, pi, name):
    pi.write(f"state/{name}", "1")
    assert (cli("setup", "--channel", "6").status, pi.state("collect")) == (0, "01")


@pytest.mark.parametrize("manager", ["nmcli", "wpa_cli"])
def test_the_interface_is_released_before_the_reload_and_after_it(cli, pi, manager):
    if manager == "wpa_cli":
        (pi.root / "run/NetworkManager").unlink()
    assert cli("setup", "--channel", "6").status == 0
    programs = [call.split()[0] for call in pi.calls(manager, "modprobe")]
    assert programs == [manager, "modprobe", "modprobe", manager]


def test_undo_switches_wifi_on_again(cli, pi):
    pi.write("state/wifi_off", "")
    assert (cli("setup", "--undo").status, pi.state("wifi_off")) == (0, None)


def test_a_dry_run_prints_what_a_real_run_does_and_does_none_of_it(cli, pi):
    steps = cli("setup", "--channel", "36/80", "--dry-run").out.splitlines()
    assert cli("setup", "--undo", "--dry-run").status == 0
    assert pi.calls() == []
    cli("setup", "--channel", "36/80")
    assert pi.calls()[2:-3] == steps


@pytest.mark.parametrize("others", [{}, {"tailscale0": "100.64.0.1"}])
def test_the_only_connection_is_not_cut_unless_forced(cli, pi, others):
    pi.connect(wlan0="198.51.100.5", **others)
    refusal = cli("setup", "--channel", "36/80")
    assert (refusal.status, pi.calls(*CHANGING)) == (2, [])
    assert "only connection" in refusal.err
    assert cli("setup", "--channel", "36/80", "--force").status == 0


def test_an_ssh_session_over_the_interface_is_not_cut(cli, pi):
    pi.write("state/sessions", "0 0 [::ffff:198.51.100.5]:22 [::ffff:198.51.100.9]:50312")
    assert "SSH" in cli("setup", "--channel", "36/80").err
    pi.write("state/sessions", "0 0 192.0.2.5:22 192.0.2.9:50312")
    assert cli("setup", "--channel", "36/80").status == 0


def test_nothing_is_changed_without_the_firmware(cli, pi):
    pi.use_firmware(installed="stock")
    for arguments in (("--channel", "36/80"), ("--undo",)):
        outcome = cli("setup", *arguments)
        assert (outcome.status, pi.calls(*CHANGING)) == (1, [])
        assert "install-firmware" in outcome.err


def test_a_failure_behind_exit_status_0_is_found_and_rolled_back(cli, pi):
    pi.write("state/build", "netlink")
    outcome = cli("setup", "--channel", "36/80", "--service", "install")
    assert (outcome.status, pi.state("managed"), (pi.root / UNIT).exists()) == (1, "", False)
    assert "USE_VENDOR_CMD=1" in outcome.err


def test_reading_back_finds_a_radio_that_was_retuned(cli, pi):
    pi.install("nmcli", "")
    outcome = cli("setup", "--channel", "36/80")
    assert outcome.status == 1
    assert "on 1/20, not 36/80" in outcome.err


@pytest.mark.parametrize(("channel", "chanspec"), [("44/80", "e22a"), ("149/80", "e09b")])
def test_a_wide_channel_that_the_firmware_lacks_is_not_blamed_on_the_country(
    cli, pi, channel, chanspec
):
    outcome = cli("setup", "--channel", channel)
    assert (outcome.status, pi.state("managed"), "country" in outcome.err) == (1, "", False)
    assert "36/80 or 157/80" in outcome.err
    assert f"0x{chanspec} to additional_valid_chanspecs" in outcome.err
    pi.write("state/built_for", chanspec)
    assert cli("setup", "--channel", channel).status == 0


@pytest.mark.parametrize("running", [STOCK, NEXMON])
def test_undo_removes_the_unit_after_the_firmware_has_gone(cli, pi, running):
    assert cli("setup", "--channel", "36/80", "--service", "install").status == 0
    pi.use_firmware(installed=STOCK, running=running)
    before = len(pi.calls("modprobe"))
    assert (cli("setup", "--undo").status, (pi.root / UNIT).exists()) == (0, False)
    assert (len(pi.calls("modprobe")) > before) == (running == NEXMON)


def test_advice_to_run_nexmons_makefile_sources_its_settings_first(cli, pi):
    assert re.search("source setup_env.sh.*restore-wifi", cli("setup", "--undo").out)
    pi.use_firmware(installed=STOCK)
    assert re.search("source setup_env.sh.*install-firmware", cli("setup", "--channel", "6").err)


def test_a_step_is_repeated_while_the_driver_starts(cli, pi):
    pi.install("nmcli", "[ $(grep -c nmcli calls) = 3 ] && rm managed && exit 0; exit 10")
    assert (cli("setup", "--channel", "36/80").status, len(pi.calls("nmcli"))) == (0, 3)


def test_a_hanging_program_is_given_up(pi):
    pi.install("nexutil", "exec sleep 60")
    assert "did not answer" in System(pi.root, timeout_s=0.1).run("nexutil").output


def test_watching_restarts_a_crashed_chip(cli, pi, monkeypatch, hang_ends_soon):
    def crash():
        pi.write("state/crashed", "")

    def stop():
        raise KeyboardInterrupt

    between_checks = iter([lambda: None, crash, lambda: None, stop])
    monkeypatch.setattr(command, "sleep", lambda _: next(between_checks)())
    outcome = cli("setup", "--channel", "36/80", "--watch")
    assert (outcome.status, outcome.out.count("crashed"), pi.state("collect")) == (0, 1, "01")
    assert len(pi.calls("modprobe")) == 4


def test_the_boot_unit_repeats_the_command_and_goes_with_undo(cli, pi):
    assert cli("setup", "--channel", "36/80", "--service", "install").status == 0
    text = (pi.root / UNIT).read_text()
    assert "-m csi_edge setup --channel 36/80 --watch\nRestart=always\n" in text
    assert "User=" not in text
    assert "systemctl enable csi-setup.service" in pi.calls("systemctl")
    assert cli("setup", "--undo").status == 0
    assert not (pi.root / UNIT).exists()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--channel 37",
        "--channel 6/80",
        "--channel 165/40",
        "--channel 36 --transmitter 00:11",
        "--channel 36 --transmitter " + ",".join(["001122334455"] * 5),
        "--channel 36 --frame-type 0x188",
        "--channel 36 --interface ../wlan0",
    ],
)
def test_an_absurd_option_is_one_line(cli, pi, line):
    outcome = cli("setup", *line.split())
    assert (outcome.status, outcome.err.count("\n"), pi.calls()) == (2, 1, [])


@pytest.mark.parametrize("is_the_service", [False, True])
def test_setting_up_by_hand_stops_the_service_that_would_undo_it(cli, pi, is_the_service):
    assert cli("setup", "--channel", "36/80", "--service", "install").status == 0
    pi.install("systemctl", f"echo {os.getpid() if is_the_service else 1}")
    assert cli("setup", "--channel", "6").status == 0
    assert ("systemctl stop csi-setup.service" in pi.calls()) != is_the_service
