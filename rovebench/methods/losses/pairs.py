"""Pairs as masks of a fixed shape: listing them would make the host wait for the GPU."""

import torch
from torch import Tensor


def pair_masks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return which other items share each item's label, and which do not."""
    same = labels[:, None] == labels[None, :]
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return same & ~itself, ~same


def masked_mean(values: Tensor, keep: Tensor) -> Tensor:
    """Return the mean of the kept values, or zero if there are none."""
    return torch.where(keep, values, 0).sum() / keep.sum().clamp(min=1)


def only(values: Tensor, keep: Tensor) -> Tensor:
    """Lower the other values so far that a maximum or a log-sum-exp ignores them."""
    # With -inf, a row that keeps nothing would have a NaN gradient.
    return values.masked_fill(~keep, -1e30)
