"""Putting the radio into CSI capture, and giving it back."""

import json
import os
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from csi_edge.errors import InputError
from csi_edge.firmware_tools.pi.parameters import Parameters, parse_channel
from csi_edge.firmware_tools.pi.radio import Radio, RadioError, nexmon_make
from csi_edge.formats.capture import channel_name

RETRY_S = 0.25
# The chip refuses 80 MHz channels, but for those that Nexmon CSI's src/regulations.c adds.
WIDE_CHANNELS = "36/80", "157/80", "100/80", "116/80", "132/80"


class Step(NamedTuple):
    command: tuple[str, ...]
    optional: bool = False  # may fail
    patient: bool = False  # is repeated while the driver starts
    retry_after: "Step | None" = None

    def __str__(self) -> str:
        return shlex.join(self.command)


def _step(line: str, *, optional: bool = False, patient: bool = False) -> Step:
    return Step(tuple(line.split()), optional, patient)


def capture_steps(radio: Radio, parameters: Parameters) -> list[Step]:
    """The commands that put the radio into CSI capture. None outlasts a reboot, so a user who loses
    the connection gets it back by restarting the Pi."""
    name = radio.interface
    if _has_network_manager(radio):
        take = _step(f"nmcli device set {name} managed no", patient=True)
    else:
        take = _step(f"wpa_cli -i {name} terminate", optional=True)
    return [
        take._replace(optional=True, patient=False),  # so that nothing holds the driver
        *_reload(radio),
        take,  # again, since the interface is adopted anew when it reappears
        *_bring_up(radio),
        _step(f"iw dev {name} set power_save off", optional=True),
        _step(f"nexutil -I{name} -s500 -b -l34 -v{parameters.encode()}"),
        _step(f"nexutil -I{name} -m1"),
    ]


def undo_steps(radio: Radio) -> list[Step]:
    """Also reverses the `nmcli radio wifi off` of Nexmon's guides, which outlasts a reboot."""
    switch_on = [_step("nmcli radio wifi on")] if _has_network_manager(radio) else []
    return [*switch_on, *_release_steps(radio)]


def _release_steps(radio: Radio) -> list[Step]:
    """A reload makes the chip forget everything, also when it no longer answers."""
    steps = [*_reload(radio), *_bring_up(radio)]
    if _has_network_manager(radio):
        steps.append(_step(f"nmcli device set {radio.interface} managed yes", patient=True))
    return steps


def _bring_up(radio: Radio) -> list[Step]:
    """systemd-rfkill may restore "blocked" at any moment after the device has returned."""
    unblock = _step("rfkill unblock wifi")
    up = _step(f"ip link set {radio.interface} up", patient=True)
    return [unblock, up._replace(retry_after=unblock)]


def _reload(radio: Radio) -> list[Step]:
    return [_step(f"modprobe -r {radio.module}"), _step(f"modprobe {radio.module}")]


def _has_network_manager(radio: Radio) -> bool:
    return radio.system.path("/run/NetworkManager").exists()


def start_capture(radio: Radio, parameters: Parameters, say: Callable[[object], None]) -> None:
    """Apply the parameters and read them back. A failure gives the radio back to the system."""
    way_back = _release_steps(radio)  # while the module is still loaded and can be named
    try:
        run_steps(radio, capture_steps(radio, parameters), say)
        verify(radio, parameters)
    except (RadioError, KeyboardInterrupt):
        say("# that failed, so the radio goes back to Wi-Fi")
        run_steps(radio, [step._replace(optional=True) for step in way_back], say)
        raise


def run_steps(radio: Radio, steps: list[Step], say: Callable[[object], None]) -> None:
    for step in steps:
        say(step)
        if step.command[0] == "nexutil":
            radio.nexutil(*step.command[2:])
            continue
        deadline = time.monotonic() + radio.system.timeout_s * step.patient
        while not (outcome := radio.system.run(*step.command)).ok and time.monotonic() < deadline:
            time.sleep(RETRY_S)
            if step.retry_after:
                radio.system.run(*step.retry_after.command)
        if not outcome.ok and not step.optional:
            raise RadioError(f"`{step}` failed: {outcome.output}", "run `sudo csi-doctor`")


def verify(radio: Radio, parameters: Parameters) -> None:
    tuning = radio.tuning()
    if not tuning.monitoring:
        raise RadioError("the radio is not in monitor mode", "run `sudo csi-doctor`")
    if not tuning.collecting:
        raise RadioError("the firmware does not collect CSI", "run `sudo csi-doctor`")
    if tuning.chanspec != parameters.chanspec:
        raise RadioError(
            f"the radio is on {channel_name(tuning.chanspec)}, "
            f"not {channel_name(parameters.chanspec)}",
            _tuning_advice(parameters.chanspec),
        )


def _tuning_advice(chanspec: int) -> str:
    """The likely remedy when the chip refuses a channel. It is not checked beforehand, since a
    user's own build of the firmware may allow more channels."""
    stop_others = "stop whatever else manages the interface"
    if chanspec in map(parse_channel, WIDE_CHANNELS):
        return stop_others
    if channel_name(chanspec).endswith("/80"):
        return (
            "Nexmon CSI's firmware lacks that channel, so move the transmitter to 36/80 or 157/80; "
            f"or add {chanspec:#06x} to additional_valid_chanspecs in its src/regulations.c, "
            + nexmon_make("install-firmware")
        )
    return f"set a Wi-Fi country that allows the channel (`sudo raspi-config`), and {stop_others}"


def check_ready(radio: Radio) -> None:
    """What can be found out before anything is changed."""
    if not radio.system.is_privileged:
        raise InputError("tuning the radio needs root; use sudo, or --dry-run to see the steps")
    radio.check_kernel()
    radio.check_firmware_installed()
    radio.check_nexutil()


def check_not_only_connection(radio: Radio) -> None:
    """Refuses to capture on an interface that the user needs to reach the Pi, since a capturing
    radio is no network link any more."""
    name = radio.interface
    addresses = _addresses(radio)
    own = addresses.pop(name, set())
    if own & _ssh_addresses(radio):
        raise InputError(
            f"{name} carries an SSH session, which capturing would cut; log in over Ethernet, "
            "or go on with --force"
        )
    # A bridge or a VPN has an address too, but no hardware of its own.
    others = [n for n in addresses if radio.system.path(f"/sys/class/net/{n}/device").exists()]
    if own and not others:
        raise InputError(
            f"{name} is this machine's only connection, which capturing would cut; plug in "
            "Ethernet, or go on with --force"
        )


def _addresses(radio: Radio) -> dict[str, set[str]]:
    """Of each interface that has a carrier and an address beyond its own link."""
    outcome = radio.system.run("ip", "-json", "address")
    with suppress(ValueError, KeyError):
        found = {
            link["ifname"]: {a["local"] for a in link["addr_info"] if a["scope"] == "global"}
            for link in json.loads(outcome.output)
            if "LOWER_UP" in link["flags"]
        }
        return {name: addresses for name, addresses in found.items() if addresses}
    raise InputError(
        f"cannot tell whether {radio.interface} is the only connection ({outcome.output[:80]}); "
        "go on with --force"
    )


def _ssh_addresses(radio: Radio) -> set[str]:
    """Our end of each session. sudo hides SSH_CONNECTION, and ss knows only the usual port."""
    sessions = radio.system.run("ss", "-Htn", "state", "established", "sport", "=", ":22").output
    ends = (word.rpartition(":")[0].strip("[]") for word in sessions.split())
    return {
        *(end.removeprefix("::ffff:") for end in ends),
        *os.environ.get("SSH_CONNECTION", "").split()[2:3],
    }
