import subprocess

import pytest

from csi_edge.firmware_tools.pi.units import Unit

UNIT = "etc/systemd/system/csi-relay.service"
RELAY = "relay", "--to", "127.0.0.1:5500"


def test_a_relay_restarts_and_runs_as_the_user_with_one_capability(cli, pi, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1000")
    assert cli(*RELAY, "--service", "install", "--id", "2").status == 0
    lines = (pi.root / UNIT).read_text().splitlines()
    assert {"Restart=always", "User=1000", "AmbientCapabilities=CAP_NET_RAW"} <= set(lines)
    assert any(line.endswith("csi_edge relay --to 127.0.0.1:5500 --id 2") for line in lines)
    assert [call.split()[1] for call in pi.calls()] == ["daemon-reload", "enable", "restart"]
    assert cli("relay", "--service", "remove").status == 0
    assert not (pi.root / UNIT).exists()


def test_printing_installs_nothing(cli, pi):
    text = cli(*RELAY, "--listen", "127.0.0.1:1", "--service=print").out
    assert "ExecStart=" in text
    assert "CAP_NET_RAW" not in text
    assert pi.calls() == []


def test_another_unit_is_neither_replaced_nor_removed_unasked(cli, pi):
    pi.write(UNIT, "[Service]")
    assert [cli(*RELAY, "--service", verb).status for verb in ("install", "remove")] == [2, 2]
    assert (pi.root / UNIT).read_text() == "[Service]\n"
    assert cli(*RELAY, "--service", "install", "--overwrite").status == 0
    assert "--overwrite" not in (pi.root / UNIT).read_text()


@pytest.mark.parametrize(
    ("word", "written"),
    [
        ("my model.csi", '"my model.csi"'),
        ("100%h$HOME", '"100%%h$$HOME"'),
        ('a"b\\', r'"a\"b\\"'),
        ("x\nUser=0", r'"x\x0aUser=0"'),
        ("é", r'"\xc3\xa9"'),
        (";", '";"'),
        ("", '""'),
    ],
)
def test_an_argument_stays_one_word_of_text(word, written):
    assert f" live {written}\n" in Unit("live", (word,)).text()


def test_systemd_finds_no_fault_in_the_files(tmp_path, program):
    units = [
        Unit("setup", as_root=True),
        Unit("live", ("my 100%z model\n.csi", '"é'), needs_packet_socket=True),
    ]
    for unit in units:
        (tmp_path / unit.name).write_text(unit.text())
    command = [program("systemd-analyze"), "verify", *(tmp_path / unit.name for unit in units)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "csi-" in done.stderr) == (0, False)


def test_a_service_cannot_read_stdin(cli, pi):
    assert "no stdin" in cli(*RELAY, "--stdin", "--service", "install").err
