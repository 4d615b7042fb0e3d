"""The phylogeny service's routes."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import FastAPI, File, HTTPException, Response, UploadFile
from fastapi.responses import PlainTextResponse

from rovebench.errors import InputError, listing
from rovebench.files import naming
from rovebench.phylo.engines.inference import check_matrix
from rovebench.phylo.io.matrix_files import read_trait_rows
from rovebench.phylo.io.newick import require_distinct
from rovebench.phylo.io.records import SampleRecord
from rovebench.phylo.io.sample_files import write_tree_sample
from rovebench.phylo.traits import TraitMatrix
from rovebench_phylogeny import handler
from rovebench_phylogeny.messages import TreeOptions, TreeRequest
from rovebench_phylogeny.settings import PhylogenySettings
from rovebench_service.app import service_app
from rovebench_service.database import Database, Schema
from rovebench_service.jobs.job import Job
from rovebench_service.jobs.queue import JobQueue
from rovebench_service.jobs.routes import JobId, add_job_routes, result_of
from rovebench_service.jobs.workers import Workers
from rovebench_service.tokens import equals, guarded_router

SCHEMA = Schema("phylogeny", Path(__file__).with_name("migrations"))

FileName = Literal[
    "tree.nwk",
    "posterior.trees",
    "summary.json",
    "mcc.tree",
    "map.tree",
    "majority.tree",
    "trace.log",
]


class MatrixUpload(TreeOptions):
    """A matrix file, and how to infer its tree."""

    matrix: UploadFile


def create_app(settings: PhylogenySettings, database: Database) -> FastAPI:
    settings.engine()  # a default that cannot run stops the service here
    queue = JobQueue(database, settings)
    workers = Workers(
        queue,
        partial(handler.infer, threads=settings.threads),
        preload=[handler.__name__, "rovebench_service.jobs.warm_sampler"],
    )
    router = guarded_router(
        equals(settings.service_token), prefix="/v1", check_json=settings.check_json
    )

    def submit(matrix: TraitMatrix, options: TreeOptions, tag: str = "") -> Job:
        settings.check_size(matrix.taxa, matrix.values.shape[-1])
        check_matrix(matrix)
        wanted = options.engine
        if not matrix.is_plain:
            if wanted == "revbayes":
                raise InputError("RevBayes takes neither errors nor effective_traits. Use native.")
            wanted = wanted or "native"
        options = TreeOptions.of(options).model_copy(update={"engine": settings.engine(wanted)})
        payload = handler.Payload(request=TreeRequest.of(matrix, options, tag))
        return queue.submit(payload.model_dump_json().encode())

    @router.post("/jobs", status_code=202)
    def submit_matrix(request: TreeRequest) -> Job:
        """Queue the inference of a tree. A repeated request gets the same job."""
        return submit(request.matrix(), request.settings, request.tag)

    @router.post("/matrix-files", status_code=202)
    def submit_matrix_file(upload: Annotated[MatrixUpload, File()]) -> Job:
        """Queue a job from a NEXUS, PHYLIP, CSV or TSV file."""
        return submit(_read_upload(upload.matrix), upload)

    add_job_routes(router, database, queue)

    @router.get("/jobs/{id}/result", response_model=SampleRecord)
    def get_result(id: JobId) -> Response:
        """Fetch the whole sample of trees."""
        return Response(result_of(queue, id), media_type="application/json")

    @router.get("/jobs/{id}/files/{name}", response_class=PlainTextResponse)
    def get_file(id: JobId, name: FileName) -> Response:
        """Fetch one of the files that the command `rovebench tree` writes."""
        record = SampleRecord.model_validate_json(result_of(queue, id))
        if name != "posterior.trees":
            del record.trees[1:]  # they take most of the time to write
        with tempfile.TemporaryDirectory() as folder:
            write_tree_sample(record.sample(), folder)
            if not Path(folder, name).exists():
                raise HTTPException(404, f"Only a sampled tree has a {name}. Fetch tree.nwk.")
            return PlainTextResponse(Path(folder, name).read_bytes())

    description = "Infers trees from continuous traits, with RevBayes or the native sampler."
    app = service_app(settings, database, description=description, workers=workers)
    app.include_router(router)
    return app


def _read_upload(upload: UploadFile) -> TraitMatrix:
    with tempfile.NamedTemporaryFile() as file:
        file.write(upload.file.read())
        file.flush()
        try:
            rows = read_trait_rows(Path(file.name))
            with naming(file.name):
                require_distinct(rows.matrix.taxa)
                if rows.notes and rows.notes.header:  # a warning would not reach the caller
                    titles = listing(map(repr, rows.notes.header))
                    raise InputError(f"The columns {titles} are not numbers. Remove them.")
            return rows.matrix
        except InputError as error:
            raise InputError(str(error).replace(file.name, upload.filename or "matrix")) from None
