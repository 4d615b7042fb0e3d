"""PostgreSQL or SQLite, and the Alembic migrations of one service's tables."""

import logging
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
import tenacity
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from rovebench.errors import InputError, RovebenchError

logger = logging.getLogger(__name__)

WAIT_SECONDS = 300
_MIGRATION_LOCK = 0x726F7665
_URL_FORMS = "Give postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE."


@dataclass(frozen=True)
class Schema:
    """A service's tables. Each has its own history, so that all may share one database."""

    service: str
    revisions: Path  # a folder of Alembic revisions, in files named <revision>_<words>.py

    @property
    def version_table(self) -> str:
        return f"{self.service}_version"

    @property
    def head(self) -> str:
        return max(path.name.partition("_")[0] for path in self.revisions.glob("[0-9]*.py"))


class Database:
    def __init__(self, url: str, schema: Schema) -> None:
        self.engine = open_engine(url)
        self.schema = schema

    @property
    def is_sqlite(self) -> bool:
        return self.engine.dialect.name == "sqlite"

    def migrate(self, *, wait_seconds: float = WAIT_SECONDS) -> None:
        """Wait for the database, then apply all new revisions or none, one process at a time."""
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("path_separator", "newline")
        folders = {"script_location": Path(__file__).with_name("migrations")}
        for option, folder in (folders | {"version_locations": self.schema.revisions}).items():
            config.set_main_option(option, str(folder).replace("%", "%%"))
        with self._connect(wait_seconds) as connection, connection.begin():
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if self._revision(connection) < self.schema.head:
                config.attributes.update(connection=connection, table=self.schema.version_table)
                command.upgrade(config, "head")

    def problem(self) -> str | None:
        """Say why the service cannot use the database now, if that is so."""
        try:
            with self.engine.connect() as connection:
                revision = self._revision(connection)
        except (DBAPIError, sa.exc.TimeoutError):
            return "The database does not answer."
        # A later revision is fine: old replicas go on serving during an upgrade.
        if revision < self.schema.head:
            command = f"python -m rovebench_{self.schema.service} migrate"
            return f"The database lacks this release's tables. Run `{command}`."
        return None

    def _revision(self, connection: sa.Connection) -> str:
        if not sa.inspect(connection).has_table(self.schema.version_table):
            return ""
        table = sa.table(self.schema.version_table, sa.column("version_num"))
        return connection.scalar(sa.select(table.c.version_num)) or ""

    def _connect(self, wait_seconds: float) -> sa.Connection:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(OperationalError),
            wait=tenacity.wait_exponential(0.1, max=5),
            stop=tenacity.stop_after_delay(wait_seconds),
            before_sleep=tenacity.before_sleep_log(logger, logging.WARNING),
            reraise=True,
        )
        try:
            return retrying(self.engine.connect)
        except DBAPIError as error:
            raise RovebenchError(
                f"Cannot open the database {self.engine.url}: {error.orig}. "
                "Check ROVEBENCH_DATABASE_URL, and that the database runs."
            ) from None


def open_engine(url: str) -> sa.Engine:
    try:
        address = sa.make_url(url.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"ROVEBENCH_DATABASE_URL is not a URL. {_URL_FORMS}") from None
    backend = address.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": 5, "tcp_user_timeout": 30_000},
        )
    if backend != "sqlite" or address.database in (None, "", ":memory:"):
        raise InputError(f"ROVEBENCH_DATABASE_URL cannot be {address}. {_URL_FORMS}")
    Path(str(address.database)).parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(address, hide_parameters=True, connect_args={"timeout": 60})
    sa.event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _set_up_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA foreign_keys=ON")


def clock(engine: sa.Engine) -> sa.ColumnElement[float]:
    """Return the database's time in seconds since 1970, on which all replicas agree."""
    if engine.dialect.name == "sqlite":
        return sa.literal_column("((julianday('now') - 2440587.5) * 86400.0)", sa.Double)
    return sa.literal_column("date_part('epoch', statement_timestamp())", sa.Double)
