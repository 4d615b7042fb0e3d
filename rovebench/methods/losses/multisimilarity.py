from torch import Tensor
from torch.nn.functional import normalize, softplus

from rovebench.methods.losses.base import Loss
from rovebench.methods.losses.pairs import masked_mean, only, pair_masks

_POSITIVE_SCALE = 2
_NEGATIVE_SCALE = 40
_BASE = 0.5
_MINING_MARGIN = 0.1


def _soft_maximum(values: Tensor, keep: Tensor, scale: float) -> Tensor:
    return softplus(only(scale * values, keep).logsumexp(dim=1), threshold=50) / scale


class MultiSimilarity(Loss):
    """Weighs the pairs that come near to being ranked wrongly (Wang et al. 2019).

    pytorch-metric-learning gives 0 when just one pair of each kind is mined.
    """

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        unit = normalize(embeddings)
        similarity = unit @ unit.T
        positive, negative = pair_masks(labels)
        fixed = similarity.detach()
        hardest_negative = only(fixed, negative).amax(dim=1, keepdim=True)
        hardest_positive = -only(-fixed, positive).amax(dim=1, keepdim=True)
        positive = positive & (fixed - _MINING_MARGIN < hardest_negative)
        negative = negative & (fixed + _MINING_MARGIN > hardest_positive)

        pull = _soft_maximum(_BASE - similarity, positive, _POSITIVE_SCALE)
        push = _soft_maximum(similarity - _BASE, negative, _NEGATIVE_SCALE)
        return masked_mean(pull + push, positive.any(dim=1) & negative.any(dim=1))
