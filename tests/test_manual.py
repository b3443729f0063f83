"""The README's commands and the manual's snippets, run as written, but with fewer epochs."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from csi_edge.cli.commands import COMMANDS
from tests.pages import ROOT, blocks, commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The folder that the README's commands leave, and what they printed."""
    folder = tmp_path_factory.mktemp("manual")
    printed = ""
    for verb, *arguments in commands(PAGES[0]):
        shorter = ["--epochs", "60"] if verb == "train" else []
        printed += run([f"csi-{verb}", *arguments, *shorter], folder)
    shutil.copy(next(folder.glob("data/*/*.pcap")), folder / "walk.pcap")
    return folder, printed


def test_the_readmes_job_ends_in_events(job):
    folder, printed = job
    with (folder / "shift/manifest.csv").open() as manifest:
        true = [row["label"] for row in csv.DictReader(manifest)]
    messages = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert [each["label"] for each in messages if each["type"] == "event"] == true != []


def test_the_readmes_example_labels_a_file(job):
    (example,) = blocks(PAGES[0], "python")
    assert run([sys.executable, "-c", example], job[0]).split()[0] == "7"


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if blocks(p, "python")], ids=lambda p: p.name
)
def test_python_snippets_run(page, job):
    for snippet in blocks(page, "python"):
        run([sys.executable, "-c", snippet], job[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_options_exist(page, cli):
    for verb, rest in re.findall(r"\bcsi-(\w+) ([^`|#\n]*)", page.read_text()):
        if verb in COMMANDS and (options := re.findall(r"(?<!\S)--[a-z-]+", rest)):
            known = re.findall(r"--[a-z-]+", cli(verb, "--help").out)
            assert set(options) <= set(known), f"csi-{verb} {rest}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", t.replace(" ", "-")) for t in titles], anchor


@pytest.mark.parametrize("verb", COMMANDS)
def test_help_has_an_example_and_loads_nothing_heavy(verb, tmp_path):
    check = f"""
import sys
from csi_edge.cli.commands import COMMANDS
try:
    COMMANDS[{verb!r}](["--help"])
finally:
    assert not {{"numpy", "torch"}} & sys.modules.keys()
"""
    example = run([sys.executable, "-c", check], tmp_path).split("example:")[1]
    assert f"csi-{verb}" in shlex.split(example)
