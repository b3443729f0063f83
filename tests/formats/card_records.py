"""Records as each tool writes them. `csi` holds whole numbers, as (antennas, streams, tones)."""

import struct

import numpy as np

ADDRESS = bytes.fromhex("020000000007")
FRAME = b"\x88\x02\0\0" + b"\xff" * 6 + ADDRESS + b"\xff" * 6 + b"\x50\x01" + b"payload"
DEVICES = {"iwl5300": 0x5300, "qca9300": 0x9300, "ax200": 0x2000, "ax210": 0x2100, "usrp": 0x1234}


def random_csi(antennas, streams, tones, seed=0, limit=128):
    parts = np.random.default_rng(seed).integers(-limit, limit, (2, antennas, streams, tones))
    return parts[0] + 1j * parts[1]


def bit_fields(fields):
    """(value, bits) in turn, from the lowest bit of the first byte up."""
    packed = used = 0
    for value, bits in fields:
        packed, used = packed | int(value) % 2**bits << used, used + bits
    return packed.to_bytes((used + 7) // 8, "little")


def intel_samples(csi):
    return bit_fields(
        field
        for tone in np.moveaxis(csi, 2, 0)
        for field in [(5, 3), *((part, 8) for z in tone.flat for part in (z.real, z.imag))]
    )


def atheros_samples(csi):
    return bit_fields((part, 10) for z in csi.T.flat for part in (z.imag, z.real))


def selection(connectors):
    return sum(connector << 2 * chain for chain, connector in enumerate(connectors))


def intel(csi, time_us=0, connectors=(0, 1, 2), wide=False):
    samples = intel_samples(csi)
    signal = 30, 30, 0, -92, 20  # three RSSI, noise and gain
    flags = 0x900 if wide else 0x100
    fields = time_us, 1, *csi.shape[:2], *signal, selection(connectors), len(samples), flags
    return intel_message(0xBB, struct.pack("<IH2x5Bb2B2H", *fields) + samples)


def intel_message(code, content):
    return struct.pack(">HB", len(content) + 1, code) + content


def atheros(csi, time_us=0, order="<", frame=FRAME, mhz=2437):
    samples = atheros_samples(csi)
    antennas, streams, tones = csi.shape
    status = time_us, len(samples), mhz, 0, 0, 0x80, tones > 56, tones, antennas, streams
    content = struct.pack(f"{order}Q2H11BH", *status, 40, 38, 36, 128, len(frame)) + samples + frame
    return struct.pack(f"{order}H", len(content)) + content


def firmware_header(csi, time_us, is_he=False):
    header = bytearray(272)
    struct.pack_into("<I42x2B4xI", header, 0, 4 * csi.size, *csi.shape)
    struct.pack_into("<2I6s14x2I", header, 60, 47, 45, ADDRESS, time_us, 0x400 if is_he else 0x300)
    return bytes(header)


def int16_pairs(first, second):
    return np.stack([first, second], axis=-1).astype("<i2").tobytes()


def feitcsi(csi, time_us=0, is_he=False):
    return firmware_header(csi, time_us, is_he) + int16_pairs(csi.real, csi.imag)


def signal_matrix(csi, tones, version=2, type="D", major="C"):
    sizes = np.array(csi.shape[::-1], "<u4" if version == 1 else "<u8").tobytes()
    values = csi.T.astype("<c16" if type == "D" else "<c8").tobytes("F" if major == "C" else "C")
    kind = f"C{type}{'@' if type == 'D' else ' '}{major}"  # the third is 64 or 32 bits
    head = f"BBv{version}\3".encode() + sizes + kind.encode()
    return np.array(tones, "<i2").tobytes() + head + values


def segment(name, version, content):
    rest = bytes([len(name)]) + name.encode() + struct.pack("<H", version) + content
    return struct.pack("<I", len(rest)) + rest


def picoscenes(
    csi, time_us=0, chip="iwl5300", *, version=2, connectors=(0, 1, 2), offset=0, mhz=20, **extra
):
    """`version` is that of the segments; frames took their second form along with the fourth."""
    antennas, streams, tones = csi.shape
    device, kind = DEVICES.get(chip, 0x802), 3 if extra.get("is_he") else 1
    pack = {"iwl5300": intel_samples, "qca9300": atheros_samples}.get(chip)
    samples = extra.get("matrix") or (pack(csi) if pack else int16_pairs(csi.imag, csi.real))

    def since(first, layout, *values):
        return struct.pack(f"<{layout}", *values) if version >= first else b""

    after = b""
    if version >= 7 and extra.get("matrix"):  # the tones move behind it, before no timing offsets
        samples, after = samples[2 * tones :], samples[: 2 * tones] + bytes(2)
    measured = [
        since(1, "H", device) + since(4, "B", 68) + since(1, "bHQ", kind, mhz, 5_210_000_000),
        since(5, "Q?", 5_210_000_000, False) + since(1, "QI", mhz * 10**6, 312_500),
        since(1, "H3B", tones, streams, antennas, 0) + since(3, "H", 1),
        since(1, "B", selection(connectors)) + since(2, "h", offset) + since(1, "I", len(samples)),
    ]
    counter = 0 if chip.startswith("ax") else time_us * 1000 if chip == "usrp" else time_us
    received = [
        since(1, "HQ", device, counter) + since(4, "Q", extra.get("host_ns", 0)),
        since(1, "H", 5210 if version >= 3 else 5200) + since(5, "H", 5210),
        since(3, "2H", 5200, 80) + since(1, "B2H4B", kind, mhz, 800, 0, streams, 0, antennas),
        since(2, "2B", 1, 0),
        since(6, "2f32x", -92, -50)
        or since(1, "2b3x", -92, -50 if version >= 3 else 42) + since(5, "5x"),
    ]
    segments = [
        segment("RxSBasic", version - (version >= 7), b"".join(received)),
        segment("ExtraInfo", 1, bytes(4)),
        segment("CSI", version, b"".join(measured) + samples + after),
    ]
    if chip.startswith("ax"):
        segments.append(segment("MVMExtra", 1, b"\x10\1" + firmware_header(csi, time_us)))
    frame = extra.get("frame", FRAME)
    head = struct.pack("<IHB", 0x20150315, 1 + (version >= 4), len(segments)) + since(4, "H", 1)
    content = head + b"".join(segments) + since(4, "I", len(frame)) + frame
    return struct.pack("<I", len(content)) + content
