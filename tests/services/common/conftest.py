import pytest

from rovebench_phylogeny.app import SCHEMA
from rovebench_service.database import Database
from rovebench_service.jobs.queue import JobQueue
from rovebench_service.settings import ServiceSettings


@pytest.fixture
def database(database_url):
    database = Database(database_url, SCHEMA)
    database.migrate()
    yield database
    database.engine.dispose()


@pytest.fixture
def new_queue(database):
    def make(on_end=None, **settings):
        settings = ServiceSettings(database_url="", service_token="token", **settings)
        return JobQueue(database, settings, on_end=on_end)

    return make
