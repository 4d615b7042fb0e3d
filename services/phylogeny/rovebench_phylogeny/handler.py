"""What a job's process does."""

from typing import Literal

from pydantic import BaseModel

from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.io.records import SampleRecord
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench_phylogeny.messages import TreeRequest
from rovebench_service.jobs.job import Task


class Payload(BaseModel):
    format_version: Literal[1] = 1
    request: TreeRequest  # with its engine settled


def infer(task: Task, *, threads: int) -> bytes:
    request = Payload.model_validate_json(task.payload).request
    settings = InferenceSettings(**request.settings.model_dump() | {"threads": threads})
    matrix = request.matrix()
    # Only standard-2 sends an effective count, and it judges scores, not clades.
    sample = infer_tree(matrix, settings, warn=matrix.effective_traits is None)
    return SampleRecord.of(sample).model_dump_json().encode()
