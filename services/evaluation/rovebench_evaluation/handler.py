"""A job as it is stored, and what its process does."""

import io
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from rovebench.embeddings import Embeddings, load_embeddings
from rovebench.errors import RovebenchError
from rovebench.phylo.io.records import TreeRecord
from rovebench.phylo.posterior.sample import TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench.protocols import protocol_named
from rovebench.scores.evaluation import evaluate
from rovebench.scores.records import ResultRecord
from rovebench_evaluation.settings import EvaluationSettings
from rovebench_phylogeny.messages import TreeOptions
from rovebench_service.jobs.job import Stopped, Task


class Header(BaseModel):
    """The first line of a job's payload. The embeddings file follows it."""

    format_version: Literal[1] = 1
    protocol: str
    reference: TreeRecord | None
    inference: TreeOptions
    dataset_species: int | None
    genera: dict[str, str] | None

    def payload(self, file: bytes) -> bytes:
        return b"\n".join([self.model_dump_json().encode(), file])


def unpack(file: bytes, settings: EvaluationSettings) -> Embeddings:
    most_bytes = int(settings.max_unpacked_mb * 2**20)
    return load_embeddings(
        io.BytesIO(file), max_unpacked_bytes=most_bytes, max_rows=settings.max_photos
    )


def score(task: Task, *, settings: EvaluationSettings) -> bytes:
    line, _, file = task.payload.partition(b"\n")
    header = Header.model_validate_json(line)

    protocol, asked = protocol_named(header.protocol), header.inference
    # Where the protocol allows several engines and none is asked for, the service chooses.
    chosen = asked.engine or (protocol.engines[0] if len(protocol.engines) == 1 else None)

    def engine(matrix: TraitMatrix, inference: InferenceSettings) -> TreeSample:
        options = TreeOptions.of(inference).model_copy(update={"engine": chosen})
        with settings.phylogeny() as phylogeny:
            # The tag makes the tree job this job's own, and lets a later attempt find it again.
            job = phylogeny.submit(matrix, options, tag=task.id)
            try:
                return phylogeny.result(phylogeny.wait(job.id).id)
            except Stopped:
                with suppress(RovebenchError):
                    phylogeny.cancel(job.id)
                raise

    embeddings = unpack(file, settings)
    result = evaluate(
        embeddings,
        header.reference.tree() if header.reference else None,
        protocol=protocol,
        inference=InferenceSettings(**asked.model_dump(exclude_none=True)),
        dataset_species=header.dataset_species,
        genera=header.genera,
        engine=engine,
    )
    return ResultRecord.of(result, header.protocol, embeddings).model_dump_json().encode()
