from torch import Tensor
from torch.linalg import vector_norm

from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.pairs import masked_mean, mined_masks, only, pair_masks


class Lifted(Loss):
    """The generalised lifted structure loss (Hermans et al. 2017), on raw embeddings.

    pytorch-metric-learning also counts anchors that have no positive, and has no "as run" form.
    """

    unit_length = False
    takes_miner = True

    def __init__(
        self, context: LossContext, margin: float = 1.0, length_penalty: float = 0.005
    ) -> None:
        super().__init__(context)
        self.as_run, self.miner = context.as_run, context.miner
        self.margin, self.length_penalty = margin, length_penalty

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        positive, negative = pair_masks(labels)
        if self.miner:
            positive, negative = mined_masks(self.miner(embeddings, labels), len(labels))
        gaps = embeddings[:, None] - embeddings[None, :] + 1e-6
        if self.as_run:
            # The paper's code swaps the axes: a norm over the items, then a sum over coordinates.
            pull = vector_norm(gaps * positive[..., None], dim=1)
            push = self.margin - vector_norm(gaps * negative[..., None], dim=1)
        else:
            distance = vector_norm(gaps, dim=2)
            pull, push = only(distance, positive), only(self.margin - distance, negative)
        terms = (pull.logsumexp(dim=1) + push.logsumexp(dim=1)).relu()
        valid = positive.any(dim=1) & negative.any(dim=1)
        penalty = self.length_penalty * vector_norm(embeddings, dim=1).mean()
        return masked_mean(terms, valid) + penalty * valid.any()
