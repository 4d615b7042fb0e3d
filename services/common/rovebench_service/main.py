"""`python -m rovebench_<service> [migrate]`."""

import argparse
import logging
import signal
import sys
from collections.abc import Callable
from typing import TypeVar

import uvicorn
from fastapi import FastAPI

from rovebench.errors import InputError, RovebenchError
from rovebench_service.database import Database, Schema
from rovebench_service.logs import log_as_json
from rovebench_service.settings import DatabaseSettings, ServiceSettings, from_environment

logger = logging.getLogger(__name__)

Settings = TypeVar("Settings", bound=ServiceSettings)


def run_service(
    schema: Schema, kind: type[Settings], create_app: Callable[[Settings, Database], FastAPI]
) -> None:
    parser = argparse.ArgumentParser(
        prog=f"python -m rovebench_{schema.service}",
        description=f"Run the {schema.service} service, or bring its tables up to date.",
        epilog="Its settings are these variables (see docs/services.md): "
        + ", ".join(f"ROVEBENCH_{name.upper()}" for name in kind.model_fields),
    )
    parser.add_argument("command", nargs="?", choices=["serve", "migrate"], default="serve")
    command = parser.parse_args().command
    log_as_json()
    try:
        if command == "migrate":
            Database(from_environment(DatabaseSettings).database_url, schema).migrate()
            logger.info("The tables of the %s service are up to date.", schema.service)
            return
        settings = from_environment(kind)
        database = Database(settings.database_url, schema)
        if database.is_sqlite:
            database.migrate()
        app = create_app(settings, database)
    except RovebenchError as error:
        logger.error("%s", error)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None
    # uvicorn raises the signal again once it has stopped, which would skip Python's cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    uvicorn.run(
        app,
        host=settings.host,
        port=settings.port,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=10,
    )
