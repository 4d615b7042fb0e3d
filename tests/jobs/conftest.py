import os
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
LOSS_FILE = '''"""Quotes, $HOME and `backticks` are text here: déjà vu."""

from pytorch_metric_learning.losses import TripletMarginLoss


class Mine(TripletMarginLoss):
    pass
'''


@pytest.fixture(autouse=True)
def no_default_cluster(monkeypatch, tmp_path):
    """A command that names no cluster must find none, rather than the developer's own."""
    for name in list(os.environ):
        if name.startswith(("RAY_API_", "KUBERNETES_", "ROVEBENCH_STORAGE", "ROVEBENCH_RAY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture
def sweep_file(tmp_path):
    """Write a sweep whose data is on S3 already, with a loss file beside it."""

    def write(text="", name="sweep.yaml", data="s3://lab/photos"):
        (tmp_path / "mine.py").write_text(LOSS_FILE, "utf-8")
        (tmp_path / name).write_text(f"data: {data}\n{text}", "utf-8")
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def documented():
    """Return the one block of code on a page that holds some words."""

    def find(page, words):
        blocks = re.findall(r"^```\w*\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)
        (block,) = (block for block in blocks if words in block)
        return block

    return find
