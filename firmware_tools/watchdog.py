"""Telling the user when packets stop and when they come back."""

import time
import warnings

from csi_edge.errors import CsiWarning

SILENCE_S = 3.0


class Watchdog:
    """The firmware can stop without a word, even after hours."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._heard_at = time.monotonic()
        self._stalled = False

    def update(self, heard: bool) -> None:
        now = time.monotonic()
        silence = now - self._heard_at
        if heard:
            if self._stalled:
                self._warn(f"CSI is back after {silence:.0f} s")
            self._heard_at, self._stalled = now, False
        elif silence > SILENCE_S and not self._stalled:
            self._stalled = True
            self._warn(
                f"no CSI for {silence:.0f} s; `sudo csi-doctor` on the Pi finds the cause, and "
                "`csi-setup --watch` restarts a chip that has crashed"
            )

    def _warn(self, message: str) -> None:
        # Without a registry, Python neither hides a repeated warning nor remembers it.
        warnings.warn_explicit(f"{self._name}: {message}", CsiWarning, __file__, 0)
