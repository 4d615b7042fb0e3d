"""A loss with its arguments, and a miner of pytorch-metric-learning with its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rovebench.methods.losses import OF_MINER, OWN_MINER
from rovebench.methods.losses.arguments import constructor_defaults, settable, with_parts
from rovebench.methods.losses.base import Loss, LossContext, Miner


def _miner_type(name: str) -> type:
    from pytorch_metric_learning import miners

    return getattr(miners, name)


def miner_defaults(name: str) -> dict[str, Any]:
    return {} if name == OWN_MINER else settable(constructor_defaults(_miner_type(name)))


def _miner(name: str, arguments: Mapping[str, Any]) -> Miner:
    from pytorch_metric_learning.utils import common_functions

    miner = _miner_type(name)(**with_parts(_miner_type(name), arguments))

    def mine(embeddings: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        # Some draw from NumPy, and only torch is seeded alike on every worker.
        common_functions.NUMPY_RANDOM = np.random.RandomState(int(torch.randint(2**31, ())))
        return miner(embeddings, labels)

    return mine


def build_loss(
    kind: type[Loss],
    context: LossContext,
    miner: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Loss:
    own = {name: value for name, value in (arguments or {}).items() if OF_MINER not in name}
    if miner not in (None, OWN_MINER):
        rest = {n.removeprefix(OF_MINER): v for n, v in (arguments or {}).items() if n not in own}
        context = replace(context, miner=_miner(str(miner), rest))
    return kind(context, **own)
