import pytest

from tests.postgres import postgres_server


@pytest.fixture(scope="session")
def postgres(program):
    with postgres_server(program("initdb")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/platform.db"
    return request.getfixturevalue("postgres").new_database()
