"""A whole trial: epochs, the curves, the choice of an epoch, and resuming."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rovebench.data.dataset import Dataset, Split
from rovebench.embeddings import Embeddings
from rovebench.methods.losses import find_loss
from rovebench.methods.losses.context import loss_context
from rovebench.methods.losses.sources import LossSource
from rovebench.methods.networks.backbones import Backbone
from rovebench.methods.networks.freezing import freeze_all_but
from rovebench.methods.networks.hardware import default_device
from rovebench.methods.networks.model import EmbeddingModel, ModelCard
from rovebench.methods.networks.runner import Embedder, labelled
from rovebench.methods.networks.workers import Workers
from rovebench.methods.photo_cache import photo_cache
from rovebench.methods.settings import Execution, Recipe
from rovebench.methods.training.learner import Learner
from rovebench.methods.training.resumable import Resumable, diverged
from rovebench.protocols import Protocol

Scorer = Callable[[Embeddings], dict[str, float]]

_PROBE_PHOTOS = 512  # training photos that are scored, to show that the loss learns at all
_PROBES = 5  # times that they are scored, besides before the first step


@dataclass(frozen=True)
class Task:
    """What to train, and on what."""

    dataset: Dataset
    backbone: Backbone
    recipe: Recipe
    protocol: Protocol
    seed: int
    splits: tuple[Split, ...] = ("val", "test")  # a search leaves out test
    loss: LossSource | None = None  # by default, the one that the recipe names


class Training(Resumable):
    def __init__(self, task: Task, execution: Execution, score: Scorer) -> None:
        super().__init__()
        dataset, recipe, protocol = task.dataset, task.recipe, task.protocol
        self._task, self._score = task, score
        self._photos = {split: dataset.photos_of(split) for split in ("train", *task.splits)}
        self._caches = {
            split: photo_cache(dataset.root, photos, recipe.image_size, protocol.evaluation_view)
            for split, photos in self._photos.items()
        }
        self._steps = recipe.steps_per_epoch(len(self._photos["train"]))

        torch.manual_seed(task.seed)
        card = ModelCard(task.backbone.architecture, recipe.image_size, protocol.evaluation_view)
        source = (task.loss or find_loss(recipe.loss)) if recipe.loss else None
        if source:
            loss_type = source.load()
            card = replace(
                card, embedding_size=recipe.embedding_size, unit_length=loss_type.unit_length
            )
        self.model = EmbeddingModel(task.backbone.build(), card)
        if source and recipe.trained_stages is not None:
            freeze_all_but(self.model.backbone, recipe.trained_stages)
        self._embedder = Embedder(self.model, execution, default_device(), Workers.current())
        if not source:
            return
        context = loss_context(dataset, protocol, source, recipe.embedding_size)
        label_of = {species: label for label, species in enumerate(context.species)}
        self.learner = Learner(
            self._embedder,
            loss_type(context),
            self._caches["train"],
            [label_of[photo.species] for photo in self._photos["train"]],
            recipe=recipe,
            seed=task.seed,
            flip=dataset.flip,
            draw_with_replacement=protocol.draw_with_replacement,
        )

    def epochs(self) -> Iterator[dict[str, float]]:
        recipe = self._task.recipe
        if recipe.loss is None:
            return
        each_split = self._task.protocol.best_epoch == "each_split"
        watched: Sequence[Split] = self._task.splits if each_split else ("val",)
        for epoch in range(len(self.curves), recipe.epochs + 1):
            point: dict[str, float] = {"epoch": epoch, "step": epoch * self._steps}
            if epoch > 0:
                point |= self._train_epoch(epoch)
            if epoch % math.ceil(recipe.epochs / _PROBES) == 0 or epoch == recipe.epochs:
                point |= self._scores("train", self._embed("train", self._probe()))
            for split in watched:
                embeddings = self._embed(split)
                point |= self._scores(split, embeddings)
                if epoch > 0:
                    score = f"{split}_{recipe.selection_score(self._task.protocol)}"
                    first = split == watched[0]  # validation, unless the dataset has none
                    self._keep_if_best(split, score, point, embeddings, with_weights=first)
            self.curves.append(point)
            yield point

    def finish(self) -> dict[Split, Embeddings]:
        if self._chosen_weights:
            self.model.load_state_dict(self._chosen_weights)
        return {
            split: labelled(self._chosen_vectors[split].numpy(), self._photos[split])
            if split in self._chosen_vectors
            else self._embed(split)
            for split in self._task.splits
        }

    def _stateful_parts(self) -> tuple[Any, ...]:
        return self.model, self.learner.loss, self.learner.optimiser

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        started = time.perf_counter()
        steps = range((epoch - 1) * self._steps, epoch * self._steps)
        loss = torch.stack([self.learner.step(step) for step in steps]).mean().item()
        if not math.isfinite(loss):
            raise diverged(f"The loss became {loss} in epoch {epoch}", self._task.recipe)
        images = self._steps * self._task.recipe.batch_size
        return {"train_loss": loss, "images_per_second": images / (time.perf_counter() - started)}

    def _probe(self) -> NDArray[np.int64]:
        """Choose the training photos to score: of a large set, 16 each of some species."""
        species = np.array([photo.species for photo in self._photos["train"]])
        if len(species) <= _PROBE_PHOTOS:
            return np.arange(len(species))
        names = np.random.default_rng(0).permutation(np.unique(species))[:_PROBE_PHOTOS]
        rows = np.concatenate([np.flatnonzero(species == name)[:16] for name in names])
        return rows[:_PROBE_PHOTOS]

    def _embed(self, split: Split, rows: NDArray[np.int64] | None = None) -> Embeddings:
        views = self._caches[split].views
        wanted = np.arange(len(views)) if rows is None else rows
        vectors = self._embedder.embed(lambda part: views[wanted[part]], len(wanted))
        if not np.isfinite(vectors).all():
            symptom = f"The embeddings became NaN or infinite in epoch {len(self.curves)}"
            raise diverged(symptom, self._task.recipe)
        return labelled(vectors, [self._photos[split][row] for row in wanted])

    def _scores(self, split: Split, embeddings: Embeddings) -> dict[str, float]:
        scores = self._embedder.workers.from_first(lambda: self._score(embeddings))
        return {f"{split}_{name}": float(value) for name, value in scores.items()}
