"""The optimisers, and how their rates change over a trial."""

import math
from functools import partial
from typing import Any

from torch import nn, optim

from rovebench.methods.settings import RateSchedule, Recipe

_KINDS: dict[str, Any] = {
    "adam": optim.Adam,
    "adamw": optim.AdamW,
    "sgd": partial(optim.SGD, momentum=0.9),
}
_WARMUP_SHARE = 0.1


def optimiser_for(model: nn.Module, loss: nn.Module, recipe: Recipe) -> optim.Optimizer:
    groups = [
        {"params": list(model.parameters()), "weight_decay": recipe.weight_decay},
        {"params": list(loss.parameters()), "weight_decay": 0, "lr": recipe.loss_learning_rate},
    ]
    return _KINDS[recipe.optimiser or "adam"](groups, lr=recipe.learning_rate, fused=True)


def rate_factor(schedule: RateSchedule | None, step: int, steps: int) -> float:
    """A function of the step alone, so that a resumed trial needs no scheduler's state."""
    if schedule in (None, "constant"):
        return 1
    warmup = int(_WARMUP_SHARE * steps) if schedule == "warmup-cosine" else 0
    if step < warmup:
        return (step + 1) / (warmup + 1)
    return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
