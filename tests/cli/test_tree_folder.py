"""What becomes of a tree's folder when runs meet, or are stopped."""

import json
import signal
import subprocess
import sys

import pytest

from rovebench import write_embeddings
from rovebench.workflows.tree import estimation, folder
from tests.traits.simulated import species, specimens

NJ = ("--engine", "nj", "--resamples", 4)
PAUSED_IN = """
import sys
from rovebench.cli.app import main
from rovebench.workflows.tree import estimation, folder
def pause(*_, **__):
    print("paused", file=sys.__stdout__, flush=True)
    sys.stdin.read()
{} = pause
main()
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def command(tmp_path, out):
    _, matrix = species(7, traits=12, seed=4)
    write_embeddings(specimens(matrix, photos=3, noise=0.7), tmp_path / "photos.npz")
    return ["tree", tmp_path / "photos.npz", "--out", out, *NJ]


def summary(out):
    return json.loads((out / "summary.json").read_text())


def names(out):
    return {path.name for path in out.iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "stop", "code"),
    [
        ("estimation.specimen_support", signal.SIGTERM, 143),
        ("folder.write_tree_report", signal.SIGTERM, 143),
        ("folder.write_tree_report", signal.SIGKILL, -9),
    ],
)
def test_a_run_holds_its_folder_and_leaves_its_tree(cli, command, out, step, stop, code):
    first = [sys.executable, "-c", PAUSED_IN.format(step), *map(str, command)]
    with subprocess.Popen(first, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"paused\n"
        second = cli(*command)
        process.send_signal(stop)
        assert process.wait(120) == code
    assert (second.code, f"Another run is writing to {out}" in second.stderr) == (2, True)
    hidden = {name for name in names(out) if name.startswith(".")}
    assert names(out) - hidden == set(summary(out)["files"]) > {"tree.nwk"}
    assert bool(hidden - {".unfinished-tree"}) == (stop == signal.SIGKILL)
    assert cli(*command).code == 0
    assert names(out) == set(summary(out)["files"])


def test_ctrl_c_during_resampling_leaves_the_tree_without_support(cli, command, out, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    assert cli(*command[:-1], 0).code == 0
    unsupported = (out / "tree.nwk").read_text()
    assert cli(*command).code == 0
    assert (out / "tree.nwk").read_text() != unsupported
    monkeypatch.setattr(estimation, "specimen_support", interrupt)
    result = cli(*command)
    assert (result.code, "without specimen support" in result.stderr) == (130, True)
    assert (out / "tree.nwk").read_text() == unsupported
    assert names(out) - {".unfinished-tree"} == set(summary(out)["files"]) > {"report.html"}


@pytest.mark.parametrize(
    ("name", "step", "over_earlier_run"),
    [
        ("tree.nwk", "write_estimate_files", False),
        ("tree.nwk", "write_estimate_files", True),
        ("report.html", "write_estimate_files", True),
        ("report.html", "write_tree_report", False),
    ],
)
def test_a_file_saved_during_the_run_is_kept_and_so_is_the_result(
    cli, command, out, monkeypatch, name, step, over_earlier_run
):
    def saving_first(*arguments, write=getattr(folder, step), **options):  # noqa: B008
        (out / name).write_text("mine")
        write(*arguments, **options)

    if over_earlier_run:
        cli(*command)
    monkeypatch.setattr(folder, step, saving_first)
    result = cli(*command)
    (ours,) = out.glob(f"new-*-{name}")
    assert (result.code, ours.name in result.stderr) == (2, True)
    assert (out / name).read_text() == "mine"
    assert ours.stat().st_size > 100
    assert names(out) - set(summary(out)["files"]) == {name, ours.name}
    assert f"already holds {name}" in cli(*command).stderr
