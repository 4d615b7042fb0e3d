"""`python -m rovebench_service.provision`: wait for the database and bucket, and create them.

Every pod of the chart runs this before it starts, so many may run at once. Whatever exists already
is only read, so an external server needs to grant no right to create anything.
"""

import logging
import os
from collections.abc import Callable

import boto3
import sqlalchemy as sa
import tenacity
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from sqlalchemy.exc import DBAPIError, OperationalError

from rovebench.errors import InputError, RovebenchError
from rovebench_service.database import WAIT_SECONDS, open_engine
from rovebench_service.logs import log_as_json
from rovebench_service.settings import DatabaseSettings, from_environment

logger = logging.getLogger(__name__)


def ensure_database(url: str) -> None:
    engine = open_engine(url)
    try:
        try:
            engine.connect().close()
        except OperationalError:  # libpq gives no code that tells a missing database from the rest
            _create_database(engine.url)
            engine.connect().close()
    except DBAPIError as error:
        raise RovebenchError(
            f"Cannot use the database {engine.url}: {str(error.orig).strip()}. Check that the "
            "server runs, and that the user has this password and may create or use the database."
        ) from None
    finally:
        engine.dispose()


def _create_database(url: sa.URL) -> None:
    server = open_engine(url.set(database="postgres").render_as_string(hide_password=False))
    try:
        with server.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            names = connection.scalars(sa.text("SELECT datname FROM pg_database")).all()
            if url.database not in names:
                name = server.dialect.identifier_preparer.quote_identifier(str(url.database))
                connection.execute(sa.text(f"CREATE DATABASE {name}"))
    finally:
        server.dispose()


def ensure_bucket(location: str) -> None:
    bucket, _, folder = location[len("s3://") :].partition("/")
    limits = Config(connect_timeout=5, retries={"total_max_attempts": 1})
    client = boto3.Session().client("s3", config=limits)
    region = client.meta.region_name
    try:
        try:
            client.list_objects_v2(Bucket=bucket, Prefix=folder, MaxKeys=1)
        except client.exceptions.NoSuchBucket:
            place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
            client.create_bucket(Bucket=bucket, **({} if region == "us-east-1" else place))
    except (BotoCoreError, ClientError) as error:
        raise RovebenchError(
            f"Cannot use the bucket {bucket} at {client.meta.endpoint_url}: {error}. Check that "
            "the server runs, and that the credentials may create or list the bucket."
        ) from None


def patiently(step: Callable[[str], None], location: str, seconds: float = WAIT_SECONDS) -> None:
    """Repeat a step while its server starts, or while another pod is creating the same thing."""
    tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: type(error) is RovebenchError),
        wait=tenacity.wait_random_exponential(0.2, max=5),
        stop=tenacity.stop_after_delay(seconds),
        before_sleep=tenacity.before_sleep_log(logger, logging.WARNING),
        reraise=True,
    )(step, location)


def main() -> None:
    log_as_json()
    try:
        patiently(ensure_database, from_environment(DatabaseSettings).database_url)
        if (storage := os.environ.get("ROVEBENCH_STORAGE", "")).lower().startswith("s3://"):
            patiently(ensure_bucket, storage)
    except RovebenchError as error:
        logger.error("%s", error)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None
    logger.info("The database and the storage are ready.")


if __name__ == "__main__":
    main()
