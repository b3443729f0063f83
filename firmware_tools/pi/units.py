"""systemd units that start a command at boot and keep it running."""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from csi_edge.atomic import write_atomically
from csi_edge.errors import InputError
from csi_edge.firmware_tools.pi.system import System

UNIT_FOLDER = "/etc/systemd/system"
ENVIRONMENT_FILE = "/etc/csi-edge/environment"  # for secrets: anyone may read a unit
STATE_FOLDER = Path("/var/lib/csi-edge")  # systemd makes it, for the unit's user
START_S = 90  # systemd gives a command this long to say that it has started
_MARK = "# Written by csi-edge, format version 1."
_ESCAPES = {"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"}


@dataclass(frozen=True)
class Unit:
    verb: str
    arguments: tuple[str, ...] = ()
    as_root: bool = False  # else as the user who installs it, in that user's present folder
    needs_packet_socket: bool = False
    keeps_state: bool = False  # in STATE_FOLDER

    @property
    def name(self) -> str:
        return f"csi-{self.verb}.service"

    def text(self) -> str:
        # -P keeps the working directory off the import path.
        command = [sys.executable, "-P", "-m", "csi_edge", self.verb, *self.arguments]
        lines = [
            _MARK,
            "[Unit]",
            f"Description=csi-edge {self.verb}",
            "Wants=network-online.target",
            "After=network-online.target",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            "Type=notify",
            f"SyslogIdentifier=csi-{self.verb}",
            f"ExecStart={' '.join(map(_quoted, command))}",
            "Restart=always",
            f"RestartSec={30 if self.as_root else 2}",
            *([] if self.as_root else self._user_settings()),
            "",
            "[Install]",
            "WantedBy=multi-user.target",
        ]
        return "\n".join(lines) + "\n"

    def _user_settings(self) -> list[str]:
        folder = str(Path.cwd())
        if not folder.isprintable() or folder.endswith(("\\", " ")):
            raise InputError(f"{folder!r}: a unit cannot name this folder; run from another")
        return [
            f"User={int(os.environ.get('SUDO_UID') or os.getuid())}",
            f"WorkingDirectory={folder.replace('%', '%%')}",
            f"EnvironmentFile=-{ENVIRONMENT_FILE}",
            "NoNewPrivileges=yes",
            *([f"StateDirectory={STATE_FOLDER.name}"] if self.keeps_state else []),
            *(["AmbientCapabilities=CAP_NET_RAW"] if self.needs_packet_socket else []),
        ]

    def install(self, system: System, overwrite: bool = False) -> Path:
        """Write, enable and start the unit. If it does not start, what was there is put back.

        Only a start shows all that the command needs under the unit's user and environment.
        """
        path, text = self.check_installable(system, overwrite), self.text()
        before = path.read_bytes() if path.exists() else None
        write_atomically(path, text)
        try:
            _systemctl(system, "daemon-reload")
            _systemctl(system, "enable", self.name)
            self._start(system)
        except (InputError, KeyboardInterrupt):
            self._put_back(system, path, before)
            raise
        return path

    def check_installable(self, system: System, overwrite: bool) -> Path:
        """Returns the unit's path. An existing unit is replaced without `overwrite` only if the new
        one has all of its lines, as after an upgrade."""
        path = self._path(system)
        own = set(system.read(f"{UNIT_FOLDER}/{self.name}").splitlines())
        if path.exists() and not overwrite and not {_MARK} < own <= set(self.text().splitlines()):
            raise InputError(f"{path}: exists with other settings; --overwrite replaces it")
        return path

    def _start(self, system: System) -> None:
        since = f"--since=@{time.time():.6f}"
        if (outcome := system.run("systemctl", "restart", self.name, timeout_s=2 * START_S)).ok:
            return
        system.run("journalctl", "--sync")
        log = system.run("journalctl", f"--unit={self.name}", since, "--output=cat", "--quiet")
        lines = (log.output if log.ok and log.output else outcome.output).splitlines()
        own = [line for line in lines if line.startswith(f"csi-{self.verb}: ")]
        cause = own[-1].partition(": ")[2] if own else " ".join(lines[-6:])
        raise InputError(f"{self.name} does not start, so it is not installed: {cause}")

    def _put_back(self, system: System, path: Path, before: bytes | None) -> None:
        """Restores the earlier unit, or removes the new one. Errors here are ignored, so that the
        user sees the failure that made this necessary."""
        if before is None:
            system.run("systemctl", "disable", "--now", self.name)
            path.unlink()
            system.run("systemctl", "daemon-reload")
        else:
            write_atomically(path, before)
            system.run("systemctl", "daemon-reload")
            system.run("systemctl", "restart", "--no-block", self.name)

    def is_installed(self, system: System) -> bool:
        return system.read(f"{UNIT_FOLDER}/{self.name}").startswith(_MARK)

    def stop_other(self, system: System) -> bool:
        """Stop the unit if it runs, unless this process is the one that it runs."""
        if not self.is_installed(system):
            return False
        main = system.run("systemctl", "show", "--property=MainPID", "--value", self.name).output
        if not main.isdigit() or int(main) == os.getpid():
            return False
        _systemctl(system, "stop", self.name)  # also while it waits for its restart
        return True

    def remove(self, system: System) -> Path:
        path = self._path(system)
        if not self.is_installed(system):
            raise InputError(f"{path}: csi-edge has installed no such unit")
        _systemctl(system, "disable", "--now", self.name)
        path.unlink()
        _systemctl(system, "daemon-reload")
        return path

    def _path(self, system: System) -> Path:
        if not system.is_privileged:
            raise InputError(f"{UNIT_FOLDER}: changing services needs root; use sudo")
        if not system.find("systemctl"):
            raise InputError("systemctl is not installed, so this machine has no services")
        return system.path(UNIT_FOLDER) / self.name


def _systemctl(system: System, *arguments: str) -> None:
    if not (outcome := system.run("systemctl", *arguments)).ok:
        raise InputError(f"systemctl {' '.join(arguments)} failed: {outcome.output}")


def _quoted(word: str) -> str:
    """One word of ExecStart, which systemd splits, unescapes and expands in its own way."""
    if word.isascii() and word and all(c.isalnum() or c in "-_./:=," for c in word):
        return word
    escaped = (
        _ESCAPES.get(chr(byte), chr(byte)) if 32 <= byte < 127 else f"\\x{byte:02x}"
        for byte in os.fsencode(word)
    )
    return f'"{"".join(escaped)}"'
