"""The leaderboard service."""

from functools import partial

from fastapi import APIRouter, FastAPI, Request, Response

from rovebench_leaderboard.access import ForbiddenError, Tokens
from rovebench_leaderboard.entries import Entries
from rovebench_leaderboard.jobs import score_entry, store_scores
from rovebench_leaderboard.pages.routes import router as pages
from rovebench_leaderboard.reading import Board
from rovebench_leaderboard.routes import add_operating, add_reading, add_submitting
from rovebench_leaderboard.settings import Settings
from rovebench_leaderboard.views import NotFoundError
from rovebench_service.app import service_app
from rovebench_service.database import Database
from rovebench_service.errors import problem
from rovebench_service.jobs.queue import JobQueue
from rovebench_service.jobs.workers import Workers
from rovebench_service.tokens import guarded_router

_DESCRIPTION = "Ranks methods by their embeddings, which it scores itself. See docs/leaderboard.md."


def create_app(settings: Settings, database: Database) -> FastAPI:
    engine = database.engine
    queue = JobQueue(database, settings, on_end=store_scores)
    preload = ["rovebench_leaderboard.jobs", "rovebench_service.jobs.warm_sampler"]
    workers = Workers(queue, partial(score_entry, settings.storage), preload=preload)
    app = service_app(settings, database, description=_DESCRIPTION, workers=workers)

    @app.exception_handler(NotFoundError)
    @app.exception_handler(ForbiddenError)
    def refusal(_request: Request, error: Exception) -> Response:
        return problem(404 if isinstance(error, NotFoundError) else 403, str(error))

    board, entries = Board(engine, settings.mlflow_url), Entries(engine, queue, settings)
    tokens = Tokens(engine, settings.operator_token)
    reading = APIRouter() if settings.public else guarded_router(tokens.holder)
    submitting, operating = guarded_router(tokens.holder), guarded_router(tokens.operator)
    add_reading(reading, board, engine)
    add_submitting(submitting, board, entries)
    add_operating(operating, board, entries, tokens, engine)
    for routes in (reading, submitting, operating):
        app.include_router(routes, prefix="/v1")
    if settings.public:  # a browser has no token to send
        app.include_router(pages(board), include_in_schema=False)
    return app
