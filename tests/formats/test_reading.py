import gzip
import json
import pickle

import numpy as np
import pytest

from csi_edge import InputError, read
from csi_edge.formats import sniff
from csi_edge.formats.source import open_source

FOREIGN = {
    "is empty": b"",
    "text that starts with 'Notes": b"Notes on take 3\n" * 9 + b"| all | 0.8 | 0.7 | 0.4 |\n",
    "a table of file, label, start, stop": b"file,label,start,stop\n1.pcap,2,0,100\n",
    "a tar archive": bytes(257) + b"ustar\nCSI_DATA,AP,02:00:00:00:00:01,-73,[1 2]\n",
    "gzip stream is damaged": b"\x1f\x8b" + bytes(50),
    "a picture": b"\xff\xd8\xff\xe0" + bytes(50),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "a web page": b"<!DOCTYPE html>",
    "JSON without": json.dumps([{"robot_number": 1, "time_stamp_ns": [0, 1]}]).encode(),
    "pickle of something other": pickle.dumps({"weights": [1, 2]}),
    "a workbook": b"PK\x03\x04" + bytes(22) + b"\x05\0\0\0a.xml",
    "binary data that starts with 00 01": bytes(range(256)),
}


@pytest.mark.parametrize("cause", FOREIGN)
def test_a_file_without_csi_says_what_it_holds(tmp_path, cause):
    path = tmp_path / "take.pcap"
    path.write_bytes(FOREIGN[cause])
    assert sniff(path) is None
    with pytest.raises(InputError, match=f"^{path}: .*{cause}"):
        read(path)


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), ("", "Is a directory")])
def test_a_path_that_is_no_file(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_sniffing_goes_by_content_and_passes_over_companions(tmp_path, packets):
    (tmp_path / "capture.txt").write_bytes(gzip.compress(packets().pcap))
    (tmp_path / "README.md").write_text("CSI_DATA,AP,02:00:00:00:00:01,-73,[1 2]")
    np.save(tmp_path / "x.npy", np.ones((9, 4)))
    np.save(tmp_path / "y.npy", np.arange(9))
    np.save(tmp_path / "names.npy", np.full((9, 2), "walk"))
    np.savez(tmp_path / "split.npz", train=np.arange(9))
    np.savetxt(tmp_path / "amplitudes.csv", np.ones((9, 30)), delimiter=",")
    np.savetxt(tmp_path / "joints.csv", np.ones((9, 8)), delimiter=",")
    found = {path.name: format for path in tmp_path.iterdir() if (format := sniff(path))}
    assert found == {"capture.txt": "pcap", "x.npy": "npy", "amplitudes.csv": "csv"}


def test_a_gzip_bomb_stops_at_the_limit(tmp_path):
    path = tmp_path / "bomb.gz"
    path.write_bytes(gzip.compress(b"1,2" * (1 << 20), 1) * 3)
    with pytest.raises(InputError, match="limit of 2 MiB"), open_source(path) as source:
        source.whole(2 << 20)
    with pytest.raises(InputError, match="a line is past the limit"), open_source(path) as source:
        list(source.paragraphs(0))
