"""A whole trial of any method: its curves, the choice of an epoch, and its held-out embeddings."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovebench.data.dataset import Photo, Split
from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.methods.checkpoints import FittedModel, Packed
from rovebench.methods.course import Epoch
from rovebench.methods.fitting import Fit, OnProgress, labelled
from rovebench.methods.training.resumable import Resumable
from rovebench.methods.vectors import differ
from rovebench.scores.epochs import deciding_score

Scorer = Callable[[Embeddings], dict[str, float]]

_PROBE_PHOTOS = 512  # training photos that are scored, to show that the method learns at all
_PROBES = 5  # times that they are scored, besides before the first step


class Training(Resumable):
    def __init__(self, fit: Fit, score: Scorer) -> None:
        super().__init__()
        self.fit, self._score, task = fit, score, fit.task
        self._photos = {split: task.dataset.photos_of(split) for split in ("train", *task.splits)}
        # Each split that chooses an epoch, and by which score. The first chooses the model.
        self._judges = dict(
            deciding_score(task.protocol, task.recipe.select_by, split) for split in task.splits
        )

    def epochs(self) -> Iterator[dict[str, float]]:
        task = self.fit.task
        for epoch in self.fit.epochs(len(self.curves)):
            self._latest = epoch
            if not task.method.is_trained:
                continue
            point: dict[str, float] = {"epoch": epoch.number, "step": epoch.number, **epoch.figures}
            length = task.recipe.epochs
            due = epoch.number % math.ceil(length / _PROBES) == 0 or epoch.number == length
            if due and self._judges:
                rows = self._probe()
                probed = [self._photos["train"][row] for row in rows]
                vectors = self.fit.embed_training(epoch, rows)
                point |= self._scores("train", labelled(vectors, probed, None))
            self.curves.append(point)
            for number, (split, score) in enumerate(self._judges.items()):
                photos = self._photos[split]
                embeddings = labelled(self.fit.embed(epoch, photos), photos, None)
                point |= self._scores(split, embeddings)
                self._keep_if_best(split, score, embeddings, None if number else epoch.embedder)
            yield point

    @cached_property
    def _final(self) -> tuple[Epoch, FittedModel]:
        chosen = self._latest
        if self.chosen_epochs:
            # A resumed trial has kept only the tensors: the rest is the same in every epoch.
            form = self._chosen if self._chosen.description else Packed.of(chosen.embedder)
            embedder = self.fit.unpack(replace(form, tensors=self._chosen.tensors))
            chosen = Epoch(next(iter(self.chosen_epochs.values())), embedder)
        return chosen, self.fit.named(chosen.embedder)

    @property
    def model(self) -> FittedModel:
        return self._final[1]

    def embed(self, photos: Sequence[Photo], on_progress: OnProgress | None = None) -> Embeddings:
        """Embed any photos with the model of the chosen epoch."""
        chosen, model = self._final
        return labelled(self.fit.embed(chosen, photos, on_progress), photos, model)

    def finish(self) -> tuple[FittedModel, dict[Split, Embeddings]]:
        chosen, model = self._final
        vectors = {
            split: self._chosen_vectors[split].numpy()
            if split in self._chosen_vectors
            else self.fit.embed(chosen, self._photos[split])
            for split in self.fit.task.splits
        }
        if self.fit.task.method.kind == "own" and self.chosen_epochs:
            self._check_saved(chosen, next(iter(self.chosen_epochs)))
        return model, {s: labelled(found, self._photos[s], model) for s, found in vectors.items()}

    def stateful_parts(self) -> tuple[Any, ...]:
        return self.fit.course.state

    def _check_saved(self, chosen: Epoch, split: Split) -> None:
        together = self._chosen_vectors[split].numpy()
        if differ(self.fit.embed(chosen, self._photos[split][:1]), together):
            raise InputError(
                f"The saved embedder of {self.fit.task.method.name} gives other vectors than the "
                "one that was scored. Keep all its state in its fields."
            )

    def _probe(self) -> NDArray[np.int64]:
        """Choose the training photos to score: of a large set, 16 each of some species."""
        species = np.array(self.fit.species)
        if len(species) <= _PROBE_PHOTOS:
            return np.arange(len(species))
        names = np.random.default_rng(0).permutation(np.unique(species))[:_PROBE_PHOTOS]
        rows = np.concatenate([np.flatnonzero(species == name)[:16] for name in names])
        return rows[:_PROBE_PHOTOS]

    def _scores(self, split: Split, embeddings: Embeddings) -> dict[str, float]:
        scores = self.fit.workers.from_first(lambda: self._score(embeddings))
        return {f"{split}_{name}": float(value) for name, value in scores.items()}
