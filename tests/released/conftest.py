import pytest

from tests.released.releases import RELEASES, leaderboard_of


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: f"release{release.name}")
def release(request):
    return request.param


@pytest.fixture(scope="session")
def inputs(release, tmp_path_factory):
    return release.unpack("inputs", tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def outputs(release, tmp_path_factory):
    return release.unpack("outputs", tmp_path_factory.mktemp("released"))


@pytest.fixture
def sweeps(release, tmp_path):
    return release.unpack("sweeps", tmp_path)


@pytest.fixture
def released_leaderboard(release, tmp_path, monkeypatch):
    """A leaderboard that the release wrote. Commands reach it as the submitter "First lab"."""
    with leaderboard_of(release, tmp_path) as leaderboard:
        for name, value in leaderboard.variables().items():
            monkeypatch.setenv(name, value)
        yield leaderboard


@pytest.fixture
def run_json(cli):
    def run(*arguments):
        outcome = cli(*arguments, "--json")
        assert outcome.code == 0, outcome.stderr
        return outcome.json

    return run
