import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.miner import triplet_miner
from rovebench.methods.losses.pairs import masked_mean


class Margin(Loss):
    """Positives must be nearer, and negatives farther, than a boundary learned for each class.

    pytorch-metric-learning divides by the active pairs; the paper, by the active triplets.
    """

    takes_miner = True

    def __init__(self, context: LossContext, margin: float = 0.2, boundary: float = 0.6) -> None:
        super().__init__(context)
        self.miner = triplet_miner(context.miner)
        self.boundaries = nn.Parameter(torch.full((context.classes,), float(boundary)))
        self.margin = margin

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        unit = normalize(embeddings)
        anchors, positives, negatives, valid = self.miner(unit, labels)

        def distance_to(others: Tensor) -> Tensor:
            return ((unit[anchors] - unit[others]).square().sum(dim=1) + 1e-8).sqrt()

        boundary = self.boundaries[labels[anchors]]
        too_far = (distance_to(positives) - boundary + self.margin).relu()
        too_near = (boundary - distance_to(negatives) + self.margin).relu()
        terms = too_far + too_near
        return masked_mean(terms, valid & (terms > 0))
