"""Where the demo goes. tests/test_packaging.py runs it."""

import tarfile
from pathlib import Path

from rovebench.cli.sweeps.demo import _place


def test_the_demo_of_release_1_is_kept_and_the_new_one_goes_inside_it(tmp_path):
    (tmp_path / "simulated_beetles").mkdir()
    assert _place(tmp_path) == tmp_path
    with tarfile.open(Path(__file__).parents[1] / "released/1/sweeps.tar.xz") as archive:
        state = archive.extractfile("sweeps/losses/sweep.json").read()
    (tmp_path / "sweep.json").write_bytes(state)
    assert _place(tmp_path) == tmp_path / "study"
    (tmp_path / "sweep.json").write_bytes(state.replace(b"standard-1", b"standard-2"))
    assert _place(tmp_path) == tmp_path
