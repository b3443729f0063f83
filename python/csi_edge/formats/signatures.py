"""Telling formats apart by their first bytes."""

import os
import re

from csi_edge._packets import card_log_format
from csi_edge.formats.source import head_text

ARRAY_FORMATS = ("npy", "npz", "mat", "hdf5")

_PCAP_MAGICS = [bytes.fromhex(magic) for magic in ("a1b2c3d4", "a1b23c4d", "a1b2cd34")]
_MAGICS = {
    **dict.fromkeys(_PCAP_MAGICS + [magic[::-1] for magic in _PCAP_MAGICS], "pcap"),
    b"\n\r\r\n": "pcapng",
    b"\x93NUMPY": "npy",
    b"MATLAB ": "mat",
    b"\x89HDF": "hdf5",
}
_PICKLE_MAGICS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_FEWEST_ESP32_CELLS = 14  # before the samples
_FIRST_LINES = 2048  # characters, in which most logs show what they are
_ZIP_MAGIC = b"PK\x03\x04"
_FOREIGN = {
    _PICKLE_MAGICS: "a Python pickle of something other than CSI packets",
    (_ZIP_MAGIC,): "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    (b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "compressed, but not by gzip",
    (b"\x1f\x8b",): "compressed twice",
    (b"\x89PNG", b"\xff\xd8\xff"): "a picture",
    (b"%PDF",): "a PDF document",
    (b"version https://git-lfs",): "a Git LFS pointer; fetch the file with `git lfs pull`",
    (b"<",): "a web page or XML; was the download right?",
    (b"{", b"["): "JSON without a list of samples in a record for each packet",
}


def recognise_binary(head: bytes) -> str | None:
    """The formats that have a magic number, and the cards' logs."""
    for magic, format in _MAGICS.items():
        if head.startswith(magic):
            return format
    return card_log_format(head)


def recognise(head: bytes) -> str | None:
    if format := recognise_binary(head):  # a card's log may start like a pickle or an archive
        return format
    if head.startswith(_ZIP_MAGIC):
        name = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        return "npz" if name.endswith(b".npy") else None
    if head.startswith(_PICKLE_MAGICS):
        if b"collector_ip" in head or b"complex_csi" in head:
            return "cmplx"
        if re.search(rb"[BX].[\x01-\x08]\0\0\x11\x11", head, re.DOTALL):
            return "dat"
        return card_log_format(head, damaged=True)
    if _is_tar(head):
        return None
    return _recognise_text(head_text(head)) or card_log_format(head, damaged=True)


def is_likely_csi(format: str, head: bytes, path: str | os.PathLike[str]) -> bool:
    """Tells CSI from the labels, poses and logs that are saved in the same formats."""
    if format in ("csv", "esp32"):
        from csi_edge.formats.matrices.text_head import is_table, only_quotes_rows

        text = head_text(head)
        return (format == "esp32" or is_table(text, likely_csi=True)) and not only_quotes_rows(text)
    if format in ARRAY_FORMATS:
        from csi_edge.formats.matrices.array_files import holds_a_matrix

        return holds_a_matrix(path)
    return True


def describe_foreign(head: bytes) -> str:
    if not head.strip():
        return "is empty"
    for magics, description in _FOREIGN.items():
        if head.startswith(magics):
            return f"is not a CSI capture: it is {description}"
    if _is_tar(head):
        return "is not a CSI capture: it is a tar archive; unpack it"
    if "\0" in (text := head_text(head)) or "\ufffd" in text[:100]:
        return f"is not a CSI capture: it is binary data that starts with {head[:8].hex(' ')}"
    first_line = text.strip()[:60].partition("\n")[0]
    return f"is not a CSI capture: it is text that starts with {first_line!r}"


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _is_esp32(line: str) -> bool:
    """Whether a line is a row or header of a known firmware. Any other is read as a table."""
    if "csi_data" in line and re.search(r"[,;\t|][\" ]*(\w\w:){5}", line):
        return len(re.findall("[,;\t|]", line.lstrip("[").partition("[")[0])) >= _FEWEST_ESP32_CELLS
    if "rssi" not in line or ("time" in line and "local_timestamp" not in line):
        return False
    return {"mac", "rssi", "data"} <= set(re.split(r"[,;\t|\" ]+", line))


def _recognise_text(text: str) -> str | None:
    if re.match(r"\s*\[\s*\{", text) and re.search('"(complex_csi|module_number|RSS)"', text):
        return "robomnist"
    if "{" in text and (re.match(r'\s*\[\s*\{|\{|\s*\{"', text) or '\n{"' in text):
        from csi_edge.formats.matrices.records import holds_packets

        if holds_packets(text):
            return "json"
        if text.lstrip().startswith(("{", "[")):
            return None
    for part in map(str.lower, (text[: text.rfind("\n", 0, _FIRST_LINES) + 1], text)):
        if ("csi_data" in part or "rssi" in part) and any(map(_is_esp32, part.splitlines())):
            return "esp32"
    from csi_edge.formats.matrices.text_head import is_table

    return "csv" if "\0" not in text.rstrip("\0") and is_table(text) else None
