import pytest

from rovebench_phylogeny.app import SCHEMA
from tests.postgres import postgres_server
from tests.services.replicas import StandInRevBayes, migrated, replica


@pytest.fixture(scope="session")
def postgres(program):
    with postgres_server(program("initdb")) as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/platform.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def stand_in_rb(tmp_path_factory):
    stand_in = StandInRevBayes(tmp_path_factory.mktemp("rb"))
    yield stand_in
    stand_in.release()


@pytest.fixture
def rb(stand_in_rb):
    stand_in_rb.hold()
    yield stand_in_rb
    stand_in_rb.release()


@pytest.fixture(scope="session")
def phylogeny_replica(postgres, stand_in_rb, tmp_path_factory):
    url, folder = migrated(postgres.new_database(), SCHEMA), tmp_path_factory.mktemp("phylogeny")
    variables = {"PATH": stand_in_rb.path}
    with replica("phylogeny", folder, url, variables=variables, job_threads=2) as started:
        yield started
