"""The method that trains a backbone, and a linear layer on it, with a loss."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from rovebench.data.dataset import Flip
from rovebench.methods.course import Course, Epoch
from rovebench.methods.interface import Method, TrainingSet
from rovebench.methods.losses import load_loss
from rovebench.methods.losses.base import LossContext
from rovebench.methods.networks.backbones import Backbone
from rovebench.methods.networks.embedder import NetworkEmbedder
from rovebench.methods.networks.freezing import freeze_all_but
from rovebench.methods.networks.model import EmbeddingModel, ModelCard
from rovebench.methods.networks.workers import Workers
from rovebench.methods.photo_cache import PhotoCache
from rovebench.methods.settings import Execution, Recipe
from rovebench.methods.sources import Source
from rovebench.methods.training.learner import Learner
from rovebench.methods.training.resumable import diverged
from rovebench.protocols import Protocol


@dataclass
class LossOnBackbone(Method):
    loss: Source
    context: LossContext
    network: Backbone
    decoded: PhotoCache  # the training photos, which it crops faster than `Photos` could
    recipe: Recipe
    protocol: Protocol
    flip: Flip
    execution: Execution
    workers: Workers
    learner: Learner = field(init=False)

    def fit(self, training: TrainingSet) -> Course:
        recipe, loss_type = self.recipe, load_loss(self.loss)
        card = ModelCard(
            *(self.network.architecture, recipe.image_size, self.protocol.evaluation_view),
            embedding_size=recipe.embedding_size,
            unit_length=loss_type.unit_length,
        )
        model = EmbeddingModel(self.network.build(), card)
        if recipe.trained_stages is not None:
            freeze_all_but(model.backbone, recipe.trained_stages)
        embedder = NetworkEmbedder(model, self.execution, self.workers)
        label_of = {species: label for label, species in enumerate(self.context.species)}
        self.learner = Learner(
            embedder.runner,
            loss_type(self.context),
            self.decoded,
            [label_of[species] for species in training.species],
            recipe=recipe,
            seed=training.seed,
            flip=self.flip,
            draw_with_replacement=self.protocol.draw_with_replacement,
        )
        steps = recipe.steps_per_epoch(len(training.photos))

        def epochs(first: int) -> Iterator[Epoch]:
            for epoch in range(first, recipe.epochs + 1):
                figures = self._train_epoch(epoch, steps) if epoch else {}
                yield Epoch(epoch, embedder, {"step": epoch * steps, **figures})

        return Course(epochs, (model, self.learner.loss, self.learner.optimiser))

    def _train_epoch(self, epoch: int, steps: int) -> dict[str, float]:
        started, numbers = time.perf_counter(), range((epoch - 1) * steps, epoch * steps)
        loss = torch.stack([self.learner.step(step) for step in numbers]).mean().item()
        if not math.isfinite(loss):
            raise diverged(f"The loss became {loss} in epoch {epoch}", self.recipe)
        images = steps * self.recipe.batch_size
        return {"train_loss": loss, "images_per_second": images / (time.perf_counter() - started)}
