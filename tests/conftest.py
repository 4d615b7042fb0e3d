import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from rovebench.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

_USERS_OWN = ("AWS_", "MLFLOW_TRACKING", "MLFLOW_S3", "MLFLOW_EXP", "RAY_ADDRESS", "ROVEBENCH_")
_FOR_TESTS = ("ROVEBENCH_TEST_DATA", "ROVEBENCH_REQUIRE_ALL")

# A test is slow if it lies in one of these, or uses one of these fixtures, or is marked so.
_SLOW_PATHS = (
    "chart",
    "methods/test_classifier.py",
    "phylo/native/test_correctness.py",
    "ray_jobs/test_experiments.py",
    "ray_jobs/test_methods.py",
    "ray_jobs/test_workers.py",
    "services/leaderboard/test_commands.py",
    "services/leaderboard/test_rerun.py",
    "services/local",
    "test_packaging.py",
)
_SLOW_FIXTURES = {
    "program",  # servers, a browser, R, Helm
    "shared",  # real datasets
    "sweep",  # Ray
    "address",  # a Ray cluster
    "up",  # the local platform
}


def lacking(reason):
    """Skip in a user's clone; fail in CI, where everything must be present."""
    if os.environ.get("ROVEBENCH_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


def pytest_configure():
    # Tests run side by side, and OpenMP's threads spin while they wait for a core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Ray would give its workers the lowest priority, and the other test process would starve them.
    os.environ.setdefault("RAY_worker_niceness", "0")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        path = item.path.relative_to(Path(__file__).parent)
        # Each folder's tests stay in one process, so that its servers and sweeps start once.
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(path.parts[0]))
        if any(map(path.is_relative_to, _SLOW_PATHS)) or _SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("revbayes") and not shutil.which("rb"):
        pytest.skip("RevBayes (rb) is not on the PATH")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA device")


@pytest.fixture(scope="session")
def shared():
    """The folder of real datasets and of files written by other programs."""
    folder = os.environ.get("ROVEBENCH_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("real data is not part of this repository: set ROVEBENCH_TEST_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def program():
    """Find a program that a test needs, such as a server or a browser."""
    return lambda name: shutil.which(name) or lacking(f"{name} is not on the PATH")


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a rovebench command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rovebench", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keep the tests out of the user's cache, cluster, MLflow store and buckets."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(_USERS_OWN) and name not in _FOR_TESTS:
                patch.delenv(name)
        patch.setenv("ROVEBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_photos(tmp_path_factory):
    from tests.tiny import write_dataset

    return write_dataset(tmp_path_factory.mktemp("tiny") / "beetles")


@pytest.fixture(scope="session")
def tinted_photos(tmp_path_factory):
    from tests.tiny import write_tinted_dataset

    return write_tinted_dataset(tmp_path_factory.mktemp("tinted"))


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    from tests.tiny import write_backbone

    return write_backbone(tmp_path_factory.mktemp("tiny") / "backbone")


@pytest.fixture(scope="session")
def s3(program, tmp_path_factory):
    """The variables that lead to a real S3 server with the bucket `lab`."""
    from tests.servers import s3_server

    with s3_server(program("weed"), tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def page(program):
    """A page in a real browser."""
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=flags)
        yield browser.new_page()
        browser.close()
