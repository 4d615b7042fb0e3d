"""Pairs as masks of a fixed shape: listing them would make the host wait for the GPU."""

import torch
from torch import Tensor


def pair_masks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return which other items share each item's label, and which do not."""
    same = labels[:, None] == labels[None, :]
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return same & ~itself, ~same


def mined_masks(mined: tuple[Tensor, ...], size: int) -> tuple[Tensor, Tensor]:
    """Return the positive and the negative pairs among a miner's pairs or triplets."""
    masks = torch.zeros(2, size, size, dtype=torch.bool, device=mined[0].device)
    masks[0, mined[0], mined[1]] = True
    masks[1, mined[0 if len(mined) == 3 else 2], mined[-1]] = True
    return masks[0], masks[1]


def masked_mean(values: Tensor, keep: Tensor) -> Tensor:
    """Return the mean of the kept values, or zero if there are none."""
    return torch.where(keep, values, 0).sum() / keep.sum().clamp(min=1)


def only(values: Tensor, keep: Tensor) -> Tensor:
    """Lower the other values so far that a maximum or a log-sum-exp ignores them."""
    # With -inf, a row that keeps nothing would have a NaN gradient.
    return values.masked_fill(~keep, -1e30)
