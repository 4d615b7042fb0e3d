"""The images' locked dependencies, against pyproject.toml and against what the code imports."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CUDA, CPU = "infra/ray/requirements-cuda.txt", "infra/ray/requirements-cpu.txt"
SERVICES, MLFLOW = "services/requirements.txt", "infra/mlflow/requirements.txt"

IMPORT_EVERYTHING = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(set(sys.argv[1:]) - set(sys.modules)))
for name in ("service", "phylogeny", "evaluation", "leaderboard"):
    package = importlib.import_module(f"rovebench_{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        # Only Alembic can run an env; a rerun trains, and so uses a Ray image.
        if not {"env", "rerun"} & set(module.name.split(".")):
            importlib.import_module(module.name)
import rovebench.cli.app, rovebench.phylo.engines.revbayes, rovebench.phylo.engines.native.sampler
import faiss, psycopg, python_multipart
"""


def locked(file):
    """Every line must be NAME==VERSION, so a lock can name no index and no path."""
    pins = dict(line.split("==") for line in (ROOT / file).read_text().splitlines())
    assert all(name == canonicalize_name(name, validate=True) for name in pins)
    return pins


def unmet(requirements, pins):
    return [
        str(wanted)
        for wanted in map(Requirement, requirements)
        if (name := canonicalize_name(wanted.name)) not in pins
        or pins[name] not in wanted.specifier
    ]


def test_the_ray_images_have_what_the_project_asks_for():
    """If this fails, run infra/lock.sh."""
    cpu, cuda = locked(CPU), locked(CUDA)
    assert unmet(PROJECT["dependencies"], cpu) == []
    assert (
        unmet([line.replace("faiss-cpu", "faiss-gpu") for line in PROJECT["dependencies"]], cuda)
        == []
    )
    assert "faiss-cpu" not in cuda
    assert not [name for name in cpu if name.startswith(("nvidia", "cuda", "triton", "faiss-gpu"))]


@pytest.mark.parametrize("file", [SERVICES, MLFLOW])
def test_the_servers_have_what_they_ask_for_and_no_torch(file):
    lines = (ROOT / file).with_suffix(".in").read_text().splitlines()
    assert unmet([line for line in lines if not line.startswith("#")], locked(file)) == []
    assert not {"torch", "ray", "pi-heif"} & locked(file).keys()


@pytest.mark.parametrize("file", [CUDA, SERVICES, MLFLOW])
def test_a_package_has_one_version_in_all_images(file):
    cpu, pins = locked(CPU), locked(file)
    assert {name: cpu.get(name, version) for name, version in pins.items()} == pins


@pytest.mark.slow
def test_the_services_import_nothing_that_their_image_lacks():
    present = {*locked(SERVICES), "rovebench"}
    absent = [
        module
        for module, owners in packages_distributions().items()
        if not present & set(map(canonicalize_name, owners))
    ]
    assert {"torch", "mlflow"} <= set(absent)
    done = subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING, *absent], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_chart_asks_for_these_images():
    chart = yaml.safe_load((ROOT / "charts/rovebench/Chart.yaml").read_text())
    assert chart["appVersion"] == PROJECT["version"]
    assert chart["annotations"]["rovebench/ray-version"] == locked(CUDA)["ray"]
