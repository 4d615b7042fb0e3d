from rovebench_leaderboard.tables import SCHEMA
from rovebench_service.database import Database
from tests.services.fuzzing import fuzz, statuses
from tests.services.leaderboard.filling import fill
from tests.services.replicas import replica

# Names that exist, so that requests get past the lookups.
_PARAMETERS = '[parameters]\n"path.name" = "toy"\n"path.other_id" = 2\n'


def test_no_request_gives_a_server_error(postgres, tmp_path):
    database = Database(url := postgres.new_database(), SCHEMA)
    database.migrate()
    fill(database.engine, 20)
    (tmp_path / "schemathesis.toml").write_text(_PARAMETERS)
    settings = {"operator_token": "token-of-operator", "storage": tmp_path, "concurrent_jobs": 0}
    with replica("leaderboard", tmp_path, url, **settings) as service:
        fuzz(service.url, "token-of-operator", tmp_path, "--exclude-path", "/metrics", examples=10)
    answers = statuses(service)
    assert max(answers) < 500
    assert {200, 201, 204, 404, 422} <= set(answers)
