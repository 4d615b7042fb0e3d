"""The package as users install it, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def sources(folder):
    paths = (path for path in folder.glob("rovebench*/**/*") if path.is_file())
    return {
        path.relative_to(folder): path.read_bytes()
        for path in paths
        if "__pycache__" not in path.parts and not path.parent.name.endswith("dist-info")
    }


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, CHECKOUT], check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run([*PIP, "install", *OFFLINE, "--target", folder / "site", wheel], check=True)
    return folder / "site"


def test_the_wheel_installs_only_names_that_start_with_rovebench(from_wheel):
    names = {path.name.split("-")[0] for path in from_wheel.iterdir()}
    packages = ("ray", "service", "evaluation", "leaderboard", "phylogeny")
    assert names == {"bin", "rovebench", *(f"rovebench_{name}" for name in packages)}


def test_a_git_url_installs_what_the_wheel_does(from_wheel, program, tmp_path):
    repository, git = tmp_path / "repository", program("git")
    shutil.copytree(
        CHECKOUT,
        repository,
        ignore=shutil.ignore_patterns(".*cache", ".git", ".venv", ".tools", "runs"),
    )
    author = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Test"]):
        subprocess.run([git, *arguments], cwd=repository, check=True)
    url = f"git+{repository.as_uri()}"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", tmp_path / "site", url], check=True)
    assert sources(tmp_path / "site") == sources(from_wheel)


def test_the_demo_runs_from_the_wheel_and_learns(from_wheel, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(from_wheel)}
    demo = subprocess.run(
        [from_wheel / "bin" / "rovebench", "demo"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert demo.returncode == 0, demo.stderr
    assert "simulated" in demo.stdout
    assert "Warning" not in demo.stderr
    assert list(from_wheel.glob("rovebench/phylo/**/*.nbi"))  # so it was this copy that ran

    out = tmp_path / "runs" / "demo"
    assert {"report.html", "mlflow.db"} <= {path.name for path in out.iterdir()}
    results = json.loads((out / "results.json").read_text())
    tested = [row for row in results["runs"] + results["controls"] if row["split"] == "test"]
    untrained = [row["map_at_r"] for row in tested if row["name"] == "untrained backbone"]
    trained = [row["map_at_r"] for row in tested if row["loss"]]
    assert sum(trained) / len(trained) > sum(untrained) / len(untrained)
    assert results["dataset"]["simulated"]
    assert re.search(r"It beats [\w, -]*Thumbnail[.,]", demo.stdout.splitlines()[0])
    assert "rovebench run --data moths" in demo.stdout.splitlines()[-1]
