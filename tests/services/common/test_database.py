import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rovebench.errors import InputError, RovebenchError
from rovebench_evaluation.app import SCHEMA as EVALUATION
from rovebench_phylogeny.app import SCHEMA as PHYLOGENY
from rovebench_service.database import Database, Schema, open_engine
from rovebench_service.jobs.tables import job_tables
from tests.servers import free_ports
from tests.services.replicas import migrated


def test_migrations_may_run_at_once_and_make_the_tables_that_the_code_uses(database_url):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda schema: migrated(database_url, schema), [PHYLOGENY, EVALUATION] * 2))
    expected = sa.MetaData()
    job_tables(expected, "phylogeny_jobs")
    job_tables(expected, "evaluation_jobs")
    with open_engine(database_url).connect() as connection:
        differences = compare_metadata(MigrationContext.configure(connection), expected)
    assert {(kind, table.name) for kind, table in differences} == {
        ("remove_table", "phylogeny_version"),
        ("remove_table", "evaluation_version"),
    }


def test_an_upgrade_is_all_or_nothing_and_old_replicas_stay_ready(database, database_url, tmp_path):
    (first,) = PHYLOGENY.revisions.glob("0001_*.py")
    (tmp_path / first.name).write_text(first.read_text())
    second = "from alembic import op\nrevision, down_revision = '0002', '0001'\ndef upgrade():\n"
    second += "    op.execute('CREATE TABLE more (id INTEGER)')\n"
    newer = Database(database_url, Schema("phylogeny", tmp_path))
    (tmp_path / "0002_more.py").write_text(second + "    1 / 0\n")
    with pytest.raises(ZeroDivisionError):
        newer.migrate()
    assert "python -m rovebench_phylogeny migrate" in newer.problem()
    (tmp_path / "0002_more.py").write_text(second)
    newer.migrate()
    database.migrate()
    assert newer.problem() is database.problem() is None


def test_a_database_that_stays_away_is_named_without_its_password():
    database = Database(f"postgresql://me:hunter2@127.0.0.1:{free_ports(1)[0]}/db", PHYLOGENY)
    with pytest.raises(RovebenchError, match="Cannot open the database") as error:
        database.migrate(wait_seconds=0.2)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("url", ["platform.db", "sqlite://", "mysql://me@127.0.0.1/db"])
def test_other_urls_are_refused(url):
    with pytest.raises(InputError, match="Give postgresql://"):
        open_engine(url)


def test_migrating_needs_only_the_database_but_serving_needs_a_token(postgres):
    url = postgres.new_database()

    def run(*arguments):
        command = [sys.executable, "-m", "rovebench_phylogeny", *arguments]
        variables = os.environ | {"ROVEBENCH_DATABASE_URL": url, "ROVEBENCH_SERVICE_TOKEN": ""}
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)

    assert run("migrate").returncode == 0
    assert Database(url, PHYLOGENY).problem() is None
    refusal = run()
    assert refusal.returncode == 2
    assert "ROVEBENCH_SERVICE_TOKEN is not set" in refusal.stderr
