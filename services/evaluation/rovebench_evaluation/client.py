"""The evaluation service from Python."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rovebench.embeddings import Embeddings, write_embeddings
from rovebench.errors import InputError
from rovebench.phylo.io.records import TreeRecord
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.tree import Tree
from rovebench.protocols import PROTOCOLS, Protocol
from rovebench.scores.evaluation import Result
from rovebench.scores.records import ResultRecord
from rovebench_service.client import JobClient
from rovebench_service.jobs.job import Job


class EvaluationClient(JobClient):
    """`embeddings` may be a path within the platform's storage.

    Without `inference`, the phylogeny service chooses the engine.
    """

    service = "evaluation"

    def evaluate(
        self,
        embeddings: Embeddings | str,
        reference: Tree | None,
        *,
        protocol: Protocol,
        inference: InferenceSettings | None = None,
        dataset_species: int | None = None,
        genera: Mapping[str, str] | None = None,
    ) -> Result:
        """Return what `rovebench.evaluate` would."""
        job = self.submit(
            embeddings,
            reference,
            protocol=protocol,
            inference=inference,
            dataset_species=dataset_species,
            genera=genera,
        )
        return self.result(self.wait(job.id).id)

    def submit(
        self,
        embeddings: Embeddings | str,
        reference: Tree | None,
        *,
        protocol: Protocol,
        inference: InferenceSettings | None = None,
        dataset_species: int | None = None,
        genera: Mapping[str, str] | None = None,
    ) -> Job:
        if protocol not in PROTOCOLS.values():
            raise InputError(f"The service knows only {', '.join(PROTOCOLS)}, unchanged.")
        fields = inference.model_dump(exclude={"threads"}) if inference else {}
        fields |= {"protocol": protocol.name, "dataset_species": dataset_species}
        fields["genera"] = json.dumps(dict(genera), sort_keys=True) if genera else None
        parts: dict[str, tuple[str | None, str | bytes, str | None]] = {
            name: (None, str(value), None) for name, value in fields.items() if value is not None
        }
        if isinstance(embeddings, str):
            parts["stored"] = (None, embeddings, None)
        else:
            parts["embeddings"] = ("embeddings", _file_of(embeddings), None)
        if reference is not None:
            tree = TreeRecord.of(reference).model_dump_json()
            parts["reference"] = ("reference", tree, "application/json")
        return self._submit(files=parts)

    def result(self, job_id: str) -> Result:
        response = self.request("GET", self._path(job_id, "result"))
        return ResultRecord.model_validate_json(response.content).result()


def _file_of(embeddings: Embeddings) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "embeddings.npz")
        write_embeddings(replace(embeddings.for_scoring(), ids=None), path)
        return path.read_bytes()
