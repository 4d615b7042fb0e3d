"""Training the U-Net on the photos that have masks."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from rovebench.methods.networks.hardware import uses_bf16
from rovebench.methods.segmentation.unet import UNet, save_tensors

_BATCH = 8
_RATE = 2e-3
_WARM_UP = 0.1  # of the steps
_CHECKPOINT_EVERY = 25  # steps

Example = Callable[[], Tensor]  # red, green, blue and mask, each from 0 to 255


def train_unet(
    model: UNet,
    examples: Sequence[Example],
    *,
    steps: int,
    seed: int,
    checkpoint: Path,
    on_step: Callable[[int], None],
) -> None:
    """Train from the checkpoint, if there is one, to the same weights as without a break."""
    device = model.mean.device
    optimiser = torch.optim.AdamW(model.parameters(), _RATE)
    first = _restore(model, optimiser, checkpoint) if checkpoint.exists() else 0
    model.train()
    for step in range(first, steps):
        random = np.random.default_rng([seed, step])
        chosen = random.choice(len(examples), _BATCH, replace=len(examples) < _BATCH)
        batch = torch.stack([examples[index]() for index in chosen]).to(device)
        images, masks = _varied(batch.float(), random)
        with torch.autocast(device.type, torch.bfloat16, enabled=uses_bf16("auto", device)):
            logits = model(images)
        share = (step + 1) / (steps + 1)
        optimiser.param_groups[0]["lr"] = _RATE * min(
            share / _WARM_UP, math.cos(share * math.pi / 2)
        )
        optimiser.zero_grad()
        _loss(logits, masks).backward()
        optimiser.step()
        if (step + 1) % _CHECKPOINT_EVERY == 0:
            _store(model, optimiser, checkpoint, step + 1)
        on_step(step + 1)
    model.eval()


def _loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy, plus a Dice loss so that a small specimen counts as much as a large one."""
    found = logits.sigmoid()
    dice = (2 * (found * masks).sum((1, 2, 3)) + 1) / ((found + masks).sum((1, 2, 3)) + 1)
    return functional.binary_cross_entropy_with_logits(logits, masks) + 1 - dice.mean()


def _varied(batch: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Turn, mirror, zoom, shift and relight, so that a few masks teach a lot."""
    count = len(batch)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.from_numpy(random.uniform(low, high, (count, *shape))).to(batch)

    angle = uniform(0, 4).floor() * math.pi / 2 + uniform(-0.3, 0.3)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    stretch = uniform(0.85, 1.2, 1, 2) * uniform(-1, 1, 1, 2).sign()
    mapping = torch.cat([turn * stretch, uniform(-0.1, 0.1, 2, 1)], 2)
    grid = functional.affine_grid(mapping, list(batch.shape), align_corners=False)
    batch = functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)

    images, masks = batch[:, :3], batch[:, 3:] / 255
    images = torch.lerp(images.mean(1, keepdim=True), images, uniform(0.2, 1.3, 1, 1, 1))
    images = torch.lerp(images.mean((2, 3), keepdim=True), images, uniform(0.5, 1.3, 1, 1, 1))
    images = images * uniform(0.7, 1.3, 1, 1, 1) * uniform(0.92, 1.08, 3, 1, 1)
    return images.clamp(0, 255), masks


def _store(model: UNet, optimiser: torch.optim.Optimizer, path: Path, step: int) -> None:
    tensors = {f"model/{key}": value for key, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{key}": value for key, value in state.items()}
    save_tensors({**tensors, "progress/step": torch.tensor(step)}, path, {"format_version": "1"})


def _restore(model: UNet, optimiser: torch.optim.Optimizer, path: Path) -> int:
    groups: dict[str, dict[str, Tensor]] = {}
    for name, value in safetensors.torch.load(path.read_bytes()).items():
        group, _, key = name.partition("/")
        groups.setdefault(group, {})[key] = value
    model.load_state_dict(groups.pop("model"))
    step = int(groups.pop("progress")["step"])
    state = {int(index): values for index, values in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return step
