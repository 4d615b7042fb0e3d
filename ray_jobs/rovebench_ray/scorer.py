"""Scoring a trial's embeddings: in its own process, or by the platform's services."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from rovebench.data.dataset import Dataset
from rovebench.embeddings import Embeddings
from rovebench.errors import InputError, RovebenchError
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.protocols import Protocol
from rovebench.workflows.sweep.config import SweepConfig

if TYPE_CHECKING:
    from rovebench.scores.evaluation import Result
    from rovebench_evaluation.client import EvaluationClient
    from rovebench_phylogeny.client import PhylogenyClient


@dataclass(frozen=True)
class Scorer:
    evaluation_url: str | None = None
    phylogeny_url: str | None = None  # unused beside an evaluation service, which has its own
    token: str = field(default="", repr=False)

    @classmethod
    def of(cls, config: SweepConfig) -> Self:
        token = os.environ.get("ROVEBENCH_SERVICE_TOKEN", "")
        scorer = cls(config.evaluation_url, config.phylogeny_url, token)
        if scorer.is_remote and not token:
            raise InputError("The services need a token. Set ROVEBENCH_SERVICE_TOKEN.")
        return scorer

    @property
    def is_remote(self) -> bool:
        return bool(self.evaluation_url or self.phylogeny_url)

    def check(self) -> None:
        """Fail now on a wrong address or token, and not after the training."""
        if client := self._evaluation() or self._phylogeny():
            client.check()

    def score(
        self,
        embeddings: Embeddings,
        dataset: Dataset,
        protocol: Protocol,
        inference: InferenceSettings,
    ) -> "Result":
        from rovebench.scores.evaluation import evaluate, infer_quietly

        rules: dict[str, Any] = {
            "protocol": protocol,
            "inference": inference,
            "genera": dataset.genera,
        }
        rules["dataset_species"] = dataset.paper_clusters
        try:
            if service := self._evaluation():
                return service.evaluate(embeddings, dataset.reference, **rules)
            trees = self._phylogeny()
            engine = trees.infer_tree if trees else infer_quietly
            return evaluate(embeddings, dataset.reference, engine=engine, **rules)
        except InputError:
            raise
        except RovebenchError as error:
            raise RovebenchError(
                f"{error} The trained model is kept: the same command scores it again."
            ) from error

    def _evaluation(self) -> "EvaluationClient | None":
        if not self.evaluation_url:
            return None
        from rovebench_evaluation.client import EvaluationClient

        return EvaluationClient(self.evaluation_url, self.token)

    def _phylogeny(self) -> "PhylogenyClient | None":
        if not self.phylogeny_url:
            return None
        from rovebench_phylogeny.client import PhylogenyClient

        return PhylogenyClient(self.phylogeny_url, self.token)
