import subprocess
import sys

import pytest

from csi_edge.atomic import holding, staging
from csi_edge.errors import InputError

HOLDER = """
import sys
from pathlib import Path
from csi_edge.atomic import holding, replacing, staging
folder = Path(sys.argv[1])
with holding(folder), staging(folder) as inner, replacing(folder / "run.json") as partial:
    partial.write_text("half")
    (inner / "model.csi").write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


def test_a_held_folder_is_refused_until_its_holder_is_killed_and_then_tidied(tmp_path):
    folder, link = tmp_path / "run", tmp_path / "link"
    folder.mkdir()
    link.symlink_to(folder)
    (folder / "notes.txt").write_text("mine")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, folder], **pipes) as holder:
        holder.stdout.readline()
        for name in (folder, link):
            with pytest.raises(InputError, match="another command is writing"), holding(name):
                pass
        assert len(list(folder.iterdir())) == 3
        holder.kill()
    with holding(folder):
        assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_holding_leaves_nothing_behind(tmp_path):
    folder = tmp_path / "runs/first"
    with pytest.raises(KeyError), holding(folder):
        assert not any(folder.iterdir())
        with staging(folder) as inner:
            (inner / "half").touch()
            raise KeyError
    assert not any(tmp_path.iterdir())
    with holding(tmp_path):
        pass
    assert tmp_path.is_dir()


def test_a_file_cannot_be_held(tmp_path):
    (tmp_path / "run").touch()
    with pytest.raises(InputError, match="not a folder"), holding(tmp_path / "run"):
        pass
