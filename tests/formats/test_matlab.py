from pathlib import Path

import numpy as np
import pytest
import scipy.io

from csi_edge import InputError
from csi_edge.formats.matrices.matlab import MatFile

# Files that MATLAB itself wrote, in several versions and both byte orders.
SAMPLES = Path(scipy.io.__file__).parent / "matlab/tests/data"


def test_files_from_matlab_read_as_scipy_reads_them():
    if not (paths := sorted(SAMPLES.glob("test*_[5-7].*_[GSW]*.mat"))):
        pytest.skip("this SciPy has no sample files")
    compared = 0
    for path in (path for path in paths if "hdf5" not in path.name):
        with path.open("rb") as file:
            mat = MatFile(file)
            numeric = {name for name, _, kind in scipy.io.whosmat(path) if kind == "double"}
            assert numeric - {"__function_workspace__"} == set(mat.shapes), path
            for name in mat.shapes:
                np.testing.assert_allclose(mat.load(name), scipy.io.loadmat(path)[name], 1e-6)
                compared += 1
    assert compared > 20


def test_an_unknown_element_type_is_refused(read_bytes, tmp_path):
    """This ends the process inside scipy.io.loadmat."""
    scipy.io.savemat(tmp_path / "a.mat", {"csi": np.ones((3, 4))})
    content = (tmp_path / "a.mat").read_bytes().replace(b"csi\0\x09", b"csi\0\xf0")
    with pytest.raises(InputError, match="damaged"):
        read_bytes(content)
