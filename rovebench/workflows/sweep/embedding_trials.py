"""The trials of `rovebench run`: train an embedding, then score it and its trees.

Each of a trial's processes unpickles the job, so it imports what it needs only when it runs.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rovebench.data.dataset import Dataset, Split
from rovebench.embeddings import Embeddings
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.protocols import Protocol, protocol_named
from rovebench.tracking.records import Trial, TrialRecord
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.trials import Trials
from rovebench_ray.scorer import Scorer

if TYPE_CHECKING:
    from rovebench.methods.training.resumable import Resumable


@dataclass(frozen=True)
class EmbeddingTrials(Trials[SweepConfig]):
    dataset: Dataset
    backbone: Any  # a reference into Ray's object store: only the workers fetch the weights
    scorer: Scorer

    @property
    def protocol(self) -> Protocol:
        return protocol_named(self.config.protocol)

    def training(self, trial: Trial) -> "Resumable":
        import ray

        from rovebench.methods.training.with_loss import Task, Training

        task = Task(
            self.on_this_machine(self.dataset),
            ray.get(self.backbone),
            trial.recipe,
            self.protocol,
            trial.seed,
            self._splits(trial),
            self.config.losses.get(trial.recipe.loss or ""),
        )
        return Training(task, self.config.execution, self._score_epoch)

    def save_extras(self, trial: Trial, folder: Path) -> None:
        if (loss := self.config.losses.get(trial.recipe.loss or "")) and loss.code:
            (folder / "loss.py").write_bytes(loss.code)

    def score(self, record: TrialRecord) -> TrialRecord:
        from rovebench.phylo.io.sample_files import write_tree_sample
        from rovebench.phylo.io.tree_files import format_newick

        trial, config = record.trial, self.config
        inference = InferenceSettings(
            engine=config.tree_engine,
            moves=config.tree_moves,
            seed=trial.seed,
            threads=self.allotment.threads,
        )
        scores, converged = {}, {}
        for split in self._splits(trial):
            embeddings = self.folder.embeddings_of(trial, split)
            result = self.scorer.score(embeddings, self.dataset, self.protocol, inference)
            scores[split] = dict(result.scores)
            if self.protocol.best_epoch == "each_split" and record.curves:
                scores[split]["nmi"] = max(point[f"{split}_nmi"] for point in record.curves[1:])
            if not (result.sample and result.scored_tree and result.reference):
                continue
            converged[split] = result.sample.converged
            with tempfile.TemporaryDirectory() as trees:
                write_tree_sample(result.sample, Path(trees))
                for stem, tree in (("scored", result.scored_tree), ("reference", result.reference)):
                    Path(trees, f"{stem}.nwk").write_text(format_newick(tree) + "\n", "utf-8")
                (self.folder.files_of(trial) / f"{split}_trees").upload(Path(trees))
        return record.model_copy(
            update={"scores": scores, "converged": converged, "scoring": config.scoring}
        )

    def _splits(self, trial: Trial) -> tuple[Split, ...]:
        return tuple(split for split in trial.splits if split in self.dataset.scored_splits)

    def _score_epoch(self, embeddings: Embeddings) -> dict[str, float]:
        from rovebench.scores.clustering import nmi
        from rovebench.scores.retrieval import retrieval_scores

        vectors, labels, protocol = embeddings.vectors, embeddings.labels, self.protocol
        found = retrieval_scores(vectors, labels)
        scores = {name: found[name] for name in ("recall_at_1", "map_at_r")}
        if protocol.best_epoch == "each_split":  # the paper reports the best NMI of any epoch
            clusters = self.dataset.paper_clusters
            scores["nmi"] = nmi(vectors, labels, protocol=protocol, dataset_species=clusters)
        return scores
