"""The gradient of a whole batch, whatever the number of workers and the memory of each.

The loss is a function of the embeddings alone. So every worker embeds its share, takes the loss of
all the embeddings, and carries its own rows of that gradient back through the model.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from rovebench.methods.networks.workers import Workers, chunks


def _seed(seed: int, device: torch.device) -> None:
    # torch.manual_seed would also queue a call, with a stack trace, for every unused device type.
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    torch.default_generator.manual_seed(seed)


def backpropagate(
    embed: Callable[[slice], Tensor],
    loss: Callable[[Tensor, Tensor], Tensor],
    labels: Tensor,
    *,
    seed: int,
    workers: Workers,
    chunk_size: int | None = None,
) -> Tensor:
    """Add this worker's part of the model's gradient, and the loss's own, and return the loss.

    `embed` gives the embeddings of some rows of the batch.
    """

    def seeded_embed(rows: slice) -> Tensor:
        _seed(seed + 1 + rows.start, labels.device)  # a replay then drops the same units
        return embed(rows)

    parts = chunks(workers.share(len(labels)), chunk_size)
    with torch.no_grad():
        outputs = [seeded_embed(rows) for rows in parts[:-1]]
    outputs.append(seeded_embed(parts[-1]))  # the last chunk keeps its graph, and needs no replay

    embeddings = workers.gather(torch.cat(outputs).detach(), len(labels)).requires_grad_()
    _seed(seed, labels.device)  # every worker then mines the same triplets
    value = loss(embeddings, labels)
    value.backward()
    slopes = torch.zeros_like(embeddings) if embeddings.grad is None else embeddings.grad

    outputs[-1].backward(slopes[parts[-1]])
    for rows in parts[:-1]:
        seeded_embed(rows).backward(slopes[rows])
    return value.detach()
