import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.miner import DistanceWeightedMiner
from rovebench.methods.losses.pairs import masked_mean

_MARGIN = 0.2


class Margin(Loss):
    """Positives must be nearer, and negatives farther, than a boundary learned for each class.

    pytorch-metric-learning divides by the active pairs; the paper, by the active triplets.
    """

    def __init__(self, context: LossContext) -> None:
        super().__init__(context)
        self.miner = DistanceWeightedMiner()
        self.boundaries = nn.Parameter(torch.full((context.classes,), 0.6))

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        unit = normalize(embeddings)
        anchors, positives, negatives, valid = self.miner(unit, labels)

        def distance_to(others: Tensor) -> Tensor:
            return ((unit[anchors] - unit[others]).square().sum(dim=1) + 1e-8).sqrt()

        boundary = self.boundaries[labels[anchors]]
        too_far = (distance_to(positives) - boundary + _MARGIN).relu()
        too_near = (boundary - distance_to(negatives) + _MARGIN).relu()
        terms = too_far + too_near
        return masked_mean(terms, valid & (terms > 0))
