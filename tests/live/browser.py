"""Headless Chromium, driven through its DevTools pipe. It can reach nothing but loopback."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

OPTIONS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Page:
    def __init__(self, pipe):
        self.events = []
        self._pipe, self._unread, self._calls, self._session = pipe, b"", 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            self.events.append(message)
        return message["result"]

    def evaluate(self, expression):
        found = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return found["result"].get("value")

    def wait_for(self, expression):
        deadline = time.monotonic() + 30
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, expression
            time.sleep(0.1)

    def happened(self, method):
        return [each["params"] for each in self.events if each.get("method") == method]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._pipe.recv(1 << 20)
            assert chunk, "chromium has ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(program, profile):
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    # It reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&0', "sh", program, f"--user-data-dir={profile}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ours, subprocess.Popen([*command, *OPTIONS], stdin=theirs, process_group=0, **quiet) as it:
        theirs.close()
        try:
            yield Page(ours)
        finally:
            os.killpg(it.pid, signal.SIGKILL)
