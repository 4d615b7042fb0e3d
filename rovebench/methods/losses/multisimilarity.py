from torch import Tensor
from torch.nn.functional import normalize, softplus

from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.pairs import masked_mean, mined_masks, only, pair_masks


def _soft_maximum(values: Tensor, keep: Tensor, scale: float) -> Tensor:
    return softplus(only(scale * values, keep).logsumexp(dim=1), threshold=50) / scale


class MultiSimilarity(Loss):
    """Weighs the pairs that come near to being ranked wrongly (Wang et al. 2019).

    pytorch-metric-learning gives 0 when just one pair of each kind is mined.
    """

    takes_miner = True

    def __init__(
        self,
        context: LossContext,
        alpha: float = 2.0,
        beta: float = 40.0,
        base: float = 0.5,
        epsilon: float = 0.1,
    ) -> None:
        super().__init__(context)
        self.alpha, self.beta, self.base, self.epsilon = alpha, beta, base, epsilon
        self.miner = context.miner

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        unit = normalize(embeddings)
        similarity = unit @ unit.T
        if self.miner:
            positive, negative = mined_masks(self.miner(unit, labels), len(labels))
        else:
            positive, negative = self._informative(similarity.detach(), labels)
        pull = _soft_maximum(self.base - similarity, positive, self.alpha)
        push = _soft_maximum(similarity - self.base, negative, self.beta)
        return masked_mean(pull + push, positive.any(dim=1) & negative.any(dim=1))

    def _informative(self, similarity: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        positive, negative = pair_masks(labels)
        hardest_negative = only(similarity, negative).amax(dim=1, keepdim=True)
        hardest_positive = -only(-similarity, positive).amax(dim=1, keepdim=True)
        return (
            positive & (similarity - self.epsilon < hardest_negative),
            negative & (similarity + self.epsilon > hardest_positive),
        )
