"""The API, by who may call it."""

from collections.abc import AsyncIterator
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Depends, Form, Path, Request, Response, UploadFile

from rovebench_leaderboard.access import OPERATOR, Tokens
from rovebench_leaderboard.benchmarks import definition_json, register
from rovebench_leaderboard.entries import Entries, Uploads
from rovebench_leaderboard.forms import (
    Definition,
    Edit,
    NewToken,
    Rerun,
    Submission,
    Suite,
    Token,
    TokenRequest,
    Training,
    filled,
)
from rovebench_leaderboard.reading import Board
from rovebench_leaderboard.tables import MOST_ID
from rovebench_leaderboard.views import Benchmark, Comparison, Entry, Ranking


def _json_of(form: type[Training]) -> object:
    schema = form.model_json_schema()
    fields = ", ".join(schema["properties"])
    example = '{"method": "M", "backbone": "resnet50", "pretraining": "ImageNet", "code_url": ""}'
    return Form(
        description=f"A JSON object of {fields}. It needs {', '.join(schema['required'])}.",
        examples=[example] if form is Submission else None,
    )


SubmissionField = Annotated[str, _json_of(Submission)]
TrainingField = Annotated[str, _json_of(Training)]
RerunField = Annotated[str, _json_of(Rerun)]


async def _turn_to_unpack(request: Request) -> AsyncIterator[None]:
    async with request.app.state.unpacking:  # waits without taking one of the pool's threads
        yield


_IN_TURN = [Depends(_turn_to_unpack)]


def add_reading(routes: APIRouter, board: Board, engine: sa.Engine) -> None:
    @routes.get("/benchmarks")
    def list_benchmarks() -> list[Benchmark]:
        return board.benchmarks()

    @routes.get("/benchmarks/{name}/definition", response_model=Definition)
    def get_definition(name: str) -> Response:
        """Give the splits, the reference tree, and the photos that a submission must embed."""
        return Response(definition_json(engine, name, Definition), media_type="application/json")

    @routes.get("/benchmarks/{name}/suite", response_model=Suite)
    def get_suite(name: str) -> Response:
        """Give the same for each of the `parts` of a suite."""
        return Response(definition_json(engine, name, Suite), media_type="application/json")

    @routes.get("/benchmarks/{name}/ranking")
    def get_ranking(name: str, verified_only: bool = False) -> Ranking:
        return board.ranking(name, verified_only=verified_only)

    @routes.get("/entries/{entry_id}")
    def get_entry(entry_id: int) -> Entry:
        return board.entry(entry_id)

    @routes.get("/entries/{entry_id}/against/{other_id}")
    def compare_entries(entry_id: int, other_id: int) -> Comparison:
        """Compare two entries on the same resampled specimens, or the same folds."""
        return board.compare(entry_id, other_id)


def add_submitting(routes: APIRouter, board: Board, entries: Entries) -> None:
    @routes.post("/benchmarks/{name}/entries", status_code=202, dependencies=_IN_TURN)
    def submit(
        request: Request, name: str, submission: SubmissionField, files: list[UploadFile]
    ) -> Entry:
        """Check one .npz file a seed, and start scoring. The same files give the same entry.

        In a suite, each file's name begins with the place of its part and a slash: `0/seed1.npz`.
        """
        form = filled(Submission, submission)
        return board.entry(entries.submit(name, form, _named(files), request.state.caller))

    @routes.patch("/entries/{entry_id}")
    def edit_entry(request: Request, entry_id: int, edit: Edit) -> Entry:
        """Change the description of your own entry, unless the operator has rerun it."""
        entries.edit(entry_id, edit, request.state.caller)
        return board.entry(entry_id)

    @routes.delete("/entries/{entry_id}", status_code=204)
    def withdraw_entry(request: Request, entry_id: int) -> None:
        """Hide your own entry, unless the operator has rerun it. It still counts as made."""
        entries.withdraw(entry_id, request.state.caller)


def add_operating(
    routes: APIRouter, board: Board, entries: Entries, tokens: Tokens, engine: sa.Engine
) -> None:
    @routes.post("/benchmarks")
    def register_benchmark(definition: Definition) -> Benchmark:
        """Operator: add a benchmark."""
        register(engine, definition)
        return board.ranking(definition.name).benchmark

    @routes.post("/suites")
    def register_suite(suite: Suite) -> Benchmark:
        """Operator: add every fold of one or more datasets, as one benchmark."""
        register(engine, suite)
        return board.ranking(suite.name).benchmark

    @routes.post("/benchmarks/{name}/controls", status_code=202, dependencies=_IN_TURN)
    def add_control(name: str, training: TrainingField, files: list[UploadFile]) -> Entry:
        """Operator: add the embeddings of an untrained backbone."""
        values = filled(Training, training).model_dump()
        form = Submission(**values, method="untrained backbone", code_url="")
        return board.entry(entries.submit(name, form, _named(files), OPERATOR, control=True))

    @routes.post("/entries/{entry_id}/rerun", status_code=202, dependencies=_IN_TURN)
    def rerun_entry(entry_id: int, training: RerunField, files: list[UploadFile]) -> Entry:
        """Operator: score the embeddings of your own rerun in place of the submitter's."""
        entries.rerun(entry_id, filled(Rerun, training), _named(files))
        return board.entry(entry_id)

    @routes.post("/tokens", status_code=201)
    def create_token(wanted: TokenRequest) -> NewToken:
        """Operator: make a token for a submitter."""
        return tokens.create(wanted.submitter)

    @routes.get("/tokens")
    def list_tokens() -> list[Token]:
        """Operator: list the tokens, without their secrets."""
        return tokens.all()

    @routes.delete("/tokens/{token_id}")
    def revoke_token(token_id: Annotated[int, Path(ge=1, le=MOST_ID)]) -> Token:
        """Operator: end a token's use. Its entries stay."""
        return tokens.revoke(token_id)


def _named(files: list[UploadFile]) -> Uploads:
    names = ("".join(filter(str.isprintable, (file.filename or "")[-200:])) for file in files)
    return [(name or "a file", file.file) for name, file in zip(names, files, strict=True)]
