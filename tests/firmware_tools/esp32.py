"""A stand-in ESP32 on a pseudo-terminal, which prints what esp-csi's csi_recv prints."""

import os
import threading
import time
import tty
from contextlib import contextmanager, suppress

import numpy as np

SENDER = "1a:00:00:00:00:00"
BOOT = (
    b"ets Jul 29 2019 12:21:46\r\n\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n\xfe\x00\x80\xf8\r\n"
    b"\x1b[0;32mI (671) csi_recv: ================ CSI RECV ================\x1b[0m\r\n"
    b"type,id,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,"
    b"fec_coding,sgi,noise_floor,ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,"
    b"rx_state,len,first_word,data\r\n"
)


def channel(count, first=0, motion=None, rate_hz=100):
    """A simulated 20 MHz channel: still, or with a reflector that moves slowly or fast."""
    rng, tones = np.random.default_rng(first), np.fft.fftfreq(64, 1 / 64)
    seconds = (first + np.arange(count))[:, None] / rate_hz
    turns = {None: 0, "slow": 1.5, "fast": 9}[motion] * seconds
    csi = 40 + 12 * np.exp(0.2j * tones) + 14 * np.exp(1j * (0.45 * tones + 2 * np.pi * turns))
    csi = (csi + rng.normal(0, 0.6, csi.shape)) * np.exp(2j * np.pi * rng.random((count, 1)))
    return np.round(csi * ((abs(tones) <= 26) & (tones != 0))).astype(np.complex64)


def rows(csi, first=0, rate_hz=100, chip="esp32"):
    """The imaginary part comes first. The console ends each line with CR LF."""
    lines = []
    for number, packet in enumerate(csi, first):
        clock_us = (700_000 + round(number * 1e6 / rate_hz) + 2**31) % 2**32 - 2**31  # as %d
        values = np.stack([packet.imag, packet.real], 1).astype(int).ravel().tolist()
        if chip == "c6":
            radio = f"-41,11,-96,32,4,11,{clock_us},47,0"
        else:
            radio = f"-41,11,0,0,0,0,0,0,0,0,0,-93,0,11,0,{clock_us},0,47,0"
        listed = ",".join(map(str, values))
        lines.append(
            f'CSI_DATA,{number},{SENDER},{radio},{len(values)},0,"[{listed}]"\r\n'.encode()
        )
    return lines


class StandInBoard:
    """`path` is a link, as udev makes one, that goes when the board is unplugged."""

    def __init__(self, path):
        self.path, self._ends = path, ()
        self.plug_in()

    def plug_in(self):
        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        os.set_blocking(self._ends[0], False)
        self.path.symlink_to(os.ttyname(self._ends[1]))

    def unplug(self):
        self.path.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def write(self, content, stop=None):
        """Waits for the reader where a real line would lose bytes, so that tests are exact."""
        deadline = time.monotonic() + 60
        while content and not (stop and stop.is_set()):
            assert time.monotonic() < deadline
            with suppress(BlockingIOError):
                content = content[os.write(self._ends[0], content) :]
            time.sleep(0.002 * bool(content))

    @contextmanager
    def printing(self, lines, pause_s=0.002):
        stop = threading.Event()

        def run():
            for line in lines:
                if stop.wait(pause_s):
                    return
                self.write(line, stop)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
