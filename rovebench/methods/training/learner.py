"""A model, a loss and an optimiser, and one step of training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rovebench.data.dataset import Flip
from rovebench.methods.losses.base import Loss
from rovebench.methods.networks.hardware import to_device
from rovebench.methods.networks.runner import Runner
from rovebench.methods.photo_cache import PhotoCache
from rovebench.methods.sampling import BalancedSampler
from rovebench.methods.settings import Recipe
from rovebench.methods.training.augmentation import Augmenter, draw_crops
from rovebench.methods.training.gradients import backpropagate


class Learner:
    """Every random choice of a step follows from the seed and the step's number.

    So all workers agree on the batch without talking, and a resumed trial needs no random state.
    """

    def __init__(
        self,
        runner: Runner,
        loss: Loss,
        photos: PhotoCache,
        labels: Sequence[int],
        *,
        recipe: Recipe,
        seed: int,
        flip: Flip,
        draw_with_replacement: bool,
    ) -> None:
        self.runner = runner
        self.loss = loss.to(runner.device)
        self.optimiser = torch.optim.Adam(
            [
                {"params": list(runner.model.parameters()), "weight_decay": recipe.weight_decay},
                {"params": list(loss.parameters()), "lr": recipe.loss_learning_rate},
            ],
            lr=recipe.learning_rate,
            fused=True,
        )
        self._recipe, self._seed, self._flip = recipe, seed, flip
        self._labels, self._photo_sizes = np.asarray(labels, dtype=np.int64), photos.sizes
        self._sampler = BalancedSampler(labels, with_replacement=draw_with_replacement)
        self._augment = Augmenter(photos, recipe.image_size, runner.device)

    def step(self, number: int) -> Tensor:
        """Update the parameters. The loss stays on the device: reading it would stall a GPU."""
        rng = np.random.default_rng([self._seed, number])
        batch = self._sampler.draw(self._recipe.batch_size, rng)
        crops = draw_crops(batch, self._photo_sizes[batch], self._flip, rng)
        self.optimiser.zero_grad()
        value = backpropagate(
            lambda rows: self.runner.in_training(self._augment(crops[rows])),
            self._batch_loss,
            to_device(torch.from_numpy(self._labels[batch]), self.runner.device),
            seed=int(rng.integers(2**31)),
            workers=self.runner.workers,
            chunk_size=self.runner.execution.chunk_size,
        )
        self._share_gradients()
        self.optimiser.step()
        return value / self._recipe.accumulate

    def _batch_loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        count = self._recipe.accumulate
        parts = zip(embeddings.chunk(count), labels.chunk(count), strict=True)
        return torch.stack([self.loss(*part) for part in parts]).sum()

    def _share_gradients(self) -> None:
        workers = self.runner.workers
        of_model, of_loss = (
            [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
            for module in (self.runner.model, self.loss)
        )
        if workers.rank > 0:
            # Each worker has the loss's whole gradient. All take the first one's, bit for bit.
            for gradient in of_loss:
                gradient.zero_()
        workers.add_up(of_model + of_loss)
