from pytorch_metric_learning.distances import LpDistance
from pytorch_metric_learning.losses import TripletMarginLoss
from pytorch_metric_learning.reducers import DoNothingReducer
from torch import Tensor
from torch.nn.functional import normalize

from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.miner import triplet_miner
from rovebench.methods.losses.pairs import masked_mean


class Triplet(Loss):
    """The negative must be farther than the positive by a margin, in squared distance."""

    takes_miner = True

    def __init__(self, context: LossContext, margin: float = 0.2) -> None:
        super().__init__(context)
        self.miner = triplet_miner(context.miner)
        self.terms = TripletMarginLoss(
            margin=margin, distance=LpDistance(power=2), reducer=DoNothingReducer()
        )

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        *triplets, valid = self.miner(normalize(embeddings), labels)
        terms = self.terms(embeddings, indices_tuple=tuple(triplets))
        return masked_mean(terms["loss"]["losses"], valid)
