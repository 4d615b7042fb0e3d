"""The two training loops that the benchmarks compare, on the same recipe."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import transforms

from rovebench.data.dataset import Dataset
from rovebench.methods.fitting import Fit, Task
from rovebench.methods.losses import find_loss, load_loss
from rovebench.methods.losses.base import LossContext
from rovebench.methods.networks.hardware import default_device
from rovebench.methods.networks.model import EmbeddingModel, ModelCard
from rovebench.methods.process import claim_process
from rovebench.methods.sampling import BalancedSampler
from rovebench.methods.settings import Execution


@dataclass
class Loop:
    model: EmbeddingModel
    step: Callable[[int], object]


def fast_loop(task: Task, execution: Execution) -> Loop:
    """Return the loop that every trial runs."""
    claim_process()
    learner = Fit(task, execution).method.learner
    return Loop(learner.model, learner.step)


class _Photos(torch.utils.data.Dataset):
    def __init__(self, dataset: Dataset, transform: Callable[[Image.Image], Tensor]) -> None:
        photos = dataset.photos_of("train")
        self.paths = [dataset.root / photo.id for photo in photos]
        self.labels = [dataset.splits["train"].index(photo.species) for photo in photos]
        self.transform = transform

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), self.labels[index]


def baseline_loop(task: Task) -> Loop:
    """Return an ordinary PyTorch loop, as fast as a careful user would make it.

    It has fp32, Pillow transforms in DataLoader workers that run ahead and are never restarted,
    pinned memory, cuDNN's autotuner, and no reading of the loss.
    """
    recipe, architecture, device = task.recipe, task.backbone.architecture, default_device()
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(task.seed)
    card = ModelCard(architecture, recipe.image_size, "padded", recipe.embedding_size)
    model = EmbeddingModel(task.backbone.build(), card).to(device).train()
    network = nn.Sequential(model.backbone, model.head)
    classes = len(task.dataset.splits["train"])
    loss = load_loss(find_loss(recipe.loss))(LossContext(classes, recipe.embedding_size)).to(device)
    optimiser = torch.optim.Adam(
        [
            {"params": network.parameters(), "weight_decay": recipe.weight_decay},
            {"params": loss.parameters(), "lr": recipe.loss_learning_rate},
        ],
        lr=recipe.learning_rate,
    )
    vertical = task.dataset.flip == "vertical"
    augment = [
        transforms.RandomResizedCrop(recipe.image_size),
        transforms.RandomVerticalFlip() if vertical else transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(architecture.mean, architecture.std),
    ]
    photos = _Photos(task.dataset, transforms.Compose(augment))

    def endless_batches() -> Iterator[list[int]]:
        sampler = BalancedSampler(photos.labels, with_replacement=False)
        rng = np.random.default_rng(task.seed)
        while True:
            yield sampler.draw(recipe.batch_size, rng).tolist()

    on_gpu, cores = device.type == "cuda", os.cpu_count() or 1
    batches = iter(
        DataLoader(
            photos,
            batch_sampler=endless_batches(),
            num_workers=max(1, min(16, cores - 1) if on_gpu else cores // 4),
            pin_memory=on_gpu,
        )
    )

    def step(number: int) -> None:
        images, labels = (values.to(device, non_blocking=True) for values in next(batches))
        optimiser.zero_grad()
        loss(network(images), labels).backward()
        optimiser.step()

    return Loop(model, step)
