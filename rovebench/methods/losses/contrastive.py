from pytorch_metric_learning.losses import ContrastiveLoss
from pytorch_metric_learning.reducers import DoNothingReducer
from torch import Tensor
from torch.nn.functional import normalize

from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.miner import triplet_miner
from rovebench.methods.losses.pairs import masked_mean


class Contrastive(Loss):
    """Pulls mined positives together and pushes mined negatives to a margin."""

    takes_miner = True

    def __init__(
        self, context: LossContext, pos_margin: float = 0.0, neg_margin: float = 1.0
    ) -> None:
        super().__init__(context)
        self.miner = triplet_miner(context.miner)
        self.terms = ContrastiveLoss(pos_margin, neg_margin, reducer=DoNothingReducer())

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        if len(labels) < 2:
            return embeddings.sum() * 0
        *triplets, valid = self.miner(normalize(embeddings), labels)
        terms = self.terms(embeddings, indices_tuple=tuple(triplets))
        return masked_mean(terms["pos_loss"]["losses"] + terms["neg_loss"]["losses"], valid)
