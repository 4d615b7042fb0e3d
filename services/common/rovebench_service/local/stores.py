"""Where the platform keeps its tables and files: in its folder, or in PostgreSQL and S3."""

import os
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from rovebench.errors import InputError
from rovebench.storage import Storage


@dataclass(frozen=True)
class Stores:
    folder: Path
    postgres: URL | None
    storage: Storage

    def database_url(self, name: str) -> str:
        # SQLite has one writer at a time, so there each server gets a file of its own.
        return (self.postgres or self.sqlite(name)).render_as_string(hide_password=False)

    def sqlite(self, name: str) -> URL:
        return URL.create("sqlite", database=str(self.folder / f"{name}.db"))

    @property
    def database(self) -> str:
        """Say where the tables are, without a password."""
        if not self.postgres:
            return f"SQLite in {self.folder}"
        return str(self.postgres.set(drivername="postgresql").difference_update_query(["password"]))

    @property
    def mlflow_files(self) -> str:
        files = self.storage / "mlflow"
        return str(files) if files.remote else Path(files.root).as_uri()


def checked_stores(folder: Path) -> Stores:
    """Read the settings, and try them: the servers would wait for a store that is down."""
    address = os.environ.get("ROVEBENCH_DATABASE_URL", "").strip()
    location = os.environ.get("ROVEBENCH_STORAGE", "").strip() or str(folder / "storage")
    return Stores(folder, _postgres(address) if address else None, _storage(location))


def _postgres(address: str) -> URL:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if not url or url.get_backend_name().lower() not in ("postgresql", "postgres"):
        raise InputError(
            "ROVEBENCH_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE. "
            "For SQLite, unset it: the files are then in --folder."
        )
    url = url.set(drivername="postgresql+psycopg")
    try:
        create_engine(
            url, poolclass=NullPool, connect_args={"connect_timeout": 10}
        ).connect().close()
    except DBAPIError as error:
        raise InputError(
            f"Cannot use the database of ROVEBENCH_DATABASE_URL: {str(error.orig).strip()}\n"
            "Check that PostgreSQL runs and has this database and user."
        ) from None
    return url


def _storage(location: str) -> Storage:
    storage = Storage(location)
    if not storage.remote:
        if "://" in location:
            raise InputError(
                f"ROVEBENCH_STORAGE is {location}, but must be s3://BUCKET[/FOLDER] or a folder. "
                "An S3 server's address goes in AWS_ENDPOINT_URL."
            )
        Path(storage.root).mkdir(parents=True, exist_ok=True)
        return storage
    bucket = Storage(f"s3://{storage.root.partition('/')[0]}")
    try:
        if storage.root and bucket.exists():
            return storage
        cause = "There is no such bucket. Create it first."
    except (OSError, ValueError) as error:
        cause = f"{error}\nCheck AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    raise InputError(f"Cannot use {bucket}, of ROVEBENCH_STORAGE. {cause}")
