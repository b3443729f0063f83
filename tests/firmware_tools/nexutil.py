"""A stand-in for Nexmon's nexutil, with the faults of its source. It runs in the state folder.

It follows utilities/nexutil/nexutil.c, utilities/libnexio/libnexio.c and Nexmon CSI's src/ioctl.c:

- `-i` without `-v` parses a null pointer.
- Errors go to stdout, the status is 0, and the unanswered buffer is printed as the answer.
- Built with USE_VENDOR_CMD=1 it installs no error handler, so it waits for ever on any refusal.
- The firmware refuses 500 and 501 while the radio is down; the stock firmware does not know them.
- 500 ignores that the chip refuses an 80 MHz channel which src/regulations.c does not list.
"""

import base64
import os
import signal
import sys
from pathlib import Path

GET_MONITOR, SET_MONITOR, GET_VAR, SET_CSI, GET_CSI = 107, 108, 262, 500, 501
ADDITIONAL_VALID_CHANSPECS = "e02a e29b e06a e07a e08a"


def state(name):
    return Path(name).read_text().strip() if Path(name).exists() else None


def firmware(command, buffer):
    """Whether the driver and the chip accept the command."""
    if state("unprivileged") is not None or state("crashed") is not None:
        return False
    if command == GET_MONITOR:
        buffer[0] = int(state("monitor"))
    elif command == SET_MONITOR:
        Path("monitor").write_text(str(buffer[0]))
    elif command == GET_VAR:
        buffer[:4] = int(state("chanspec"), 16).to_bytes(4, "little")
    elif "nexmon" not in state("running") or not int(state("flags"), 16) & 1 or len(buffer) < 2:
        return False
    elif command == SET_CSI:
        chanspec = buffer[1::-1].hex()
        is_valid = chanspec < "e" or chanspec in (state("built_for") or ADDITIONAL_VALID_CHANSPECS)
        if is_valid and state("managed") is None:  # or NetworkManager's scan tunes it away again
            Path("chanspec").write_text(chanspec)
        Path("collect").write_text(buffer[2:3].hex())
    elif command == GET_CSI:
        buffer[:2] = int(state("collect"), 16).to_bytes(2, "little")
    return command in (GET_MONITOR, SET_MONITOR, GET_VAR, SET_CSI, GET_CSI)


def ioctl(interface, command, buffer):
    if state("build") == "netlink":
        print("ERR (__nex_driver_netlink): no valid answer received")
    elif state("build") == "ioctl":
        print("__nex_driver_io: error ret=-1 errno=95")
    elif not Path("../sys/class/net", interface).exists():
        print("__nex_driver_vendor_cmd: error getting interface index")
    elif not firmware(command, buffer):
        Path("hung").touch()
        signal.pause()
    return buffer


def main(options):
    interface = options.get("I", "wlan0")
    if state("build") == "netlink":
        print("nex_init_netlink: socket error (93: Protocol not supported)")
    if options.get("m"):
        ioctl(interface, SET_MONITOR, bytearray([int(options["m"], 0), 0, 0, 0]))
    elif "m" in options:
        print(f"monitor: {ioctl(interface, GET_MONITOR, bytearray(4))[0]}")
    if "k" in options:
        answer = ioctl(interface, GET_VAR, bytearray(b"chanspec\0"))
        print(f"chanspec: 0x{answer[1::-1].hex()}, 1")
    if command := options.get("g") or options.get("s"):
        length, value = int(options.get("l", "4"), 0), options.get("v")
        if "i" in options and value is None:
            os.kill(os.getpid(), signal.SIGSEGV)
        if "i" in options:
            content = int(value, 0).to_bytes(4, "little")
        else:
            content = base64.b64decode(value or "") if "b" in options else (value or "").encode()
        answer = ioctl(interface, int(command, 0), bytearray(content.ljust(length, b"\0")[:length]))
        for at in range(0, length, 16) if "g" in options else ():
            line = answer[at : at + 16]
            text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in line)
            print(f"{at:#08x}: {line.hex(' '):<48}{text:<16}")


if __name__ == "__main__":
    if any(word[0] != "-" or word[1] not in "Imkgslvib" for word in sys.argv[1:]):
        sys.exit(64)
    main({word[1]: word[2:] for word in sys.argv[1:]})
