"""The phylogeny service from Python."""

from dataclasses import replace

import numpy as np

from rovebench.phylo.engines.inference import check_matrix
from rovebench.phylo.io.records import SampleRecord
from rovebench.phylo.posterior.sample import TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench_phylogeny.messages import TreeOptions, TreeRequest
from rovebench_service.client import JobClient
from rovebench_service.jobs.job import Job


class PhylogenyClient(JobClient):
    """Without `settings`, the service chooses the engine."""

    service = "phylogeny"

    def infer_tree(
        self, matrix: TraitMatrix, settings: InferenceSettings | None = None
    ) -> TreeSample:
        """Return what `rovebench.infer_tree` would."""
        sample = self.result(self.wait(self.submit(matrix, settings).id).id)
        if settings and sample.settings:
            used = sample.settings.model_copy(update={"threads": settings.threads})
            return replace(sample, settings=used)
        return sample

    def submit(
        self, matrix: TraitMatrix, settings: InferenceSettings | None = None, *, tag: str = ""
    ) -> Job:
        matrix = replace(
            matrix, taxa=tuple(matrix.taxa), values=np.asarray(matrix.values, np.float64)
        )
        check_matrix(matrix)  # JSON could not carry an infinity
        body = TreeRequest.of(matrix, TreeOptions.of(settings), tag).model_dump_json()
        return self._submit(content=body, headers={"Content-Type": "application/json"})

    def result(self, job_id: str) -> TreeSample:
        response = self.request("GET", self._path(job_id, "result"))
        return SampleRecord.model_validate_json(response.content).sample()
