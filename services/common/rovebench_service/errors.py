"""Every error is answered as {"detail": "the cause and the remedy"}."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException

from rovebench.errors import InputError, listing
from rovebench_service.database import Database
from rovebench_service.jobs.job import UnavailableError

logger = logging.getLogger(__name__)

_SOON = {"Retry-After": "5"}
_FAULT = "The service failed. Its log has the details."


class Problem(BaseModel):
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # json.dumps escapes surrogates in a quoted name, on which JSONResponse would fail.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def describe_faults(faults: Sequence[Mapping[str, Any]]) -> str:
    """Put pydantic's complaints in one line, without the input, which may be huge."""
    lines = (f"{'.'.join(map(str, fault['loc']))[:200]}: {fault['msg']}" for fault in faults)
    return listing((line.replace("Value error, ", "").removeprefix(": ") for line in lines), 5)


def answer_errors(app: FastAPI, database: Database) -> None:
    @app.exception_handler(InputError)
    def bad_input(_request: Request, error: InputError) -> Response:
        return problem(422, str(error))

    @app.exception_handler(RequestValidationError)
    def bad_request(_request: Request, error: RequestValidationError) -> Response:
        return problem(422, describe_faults(error.errors()))

    @app.exception_handler(HTTPException)
    def refusal(_request: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(UnavailableError)
    def unavailable(_request: Request, error: UnavailableError) -> Response:
        return problem(503, str(error), _SOON)

    @app.exception_handler(SQLAlchemyError)
    def database_error(_request: Request, error: SQLAlchemyError) -> Response:
        logger.error("A query failed.", exc_info=error)
        if isinstance(error, OperationalError | PoolTimeoutError):
            return problem(503, "The database is down or busy. Try again later.", _SOON)
        cause = database.problem()
        return problem(503, cause, _SOON) if cause else problem(500, _FAULT)

    @app.exception_handler(Exception)
    def fault(_request: Request, _error: Exception) -> Response:
        return problem(500, _FAULT)
