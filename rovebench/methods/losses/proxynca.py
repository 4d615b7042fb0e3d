import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.pairs import only


class ProxyNCA(Loss):
    """Draws each embedding to its class's vector and away from the others'.

    pytorch-metric-learning keeps the true class in the denominator; the paper does not.
    """

    def __init__(self, context: LossContext, radius: float = 3.0) -> None:
        super().__init__(context)
        self.class_vectors = nn.Parameter(torch.randn(context.classes, context.embedding_size) / 8)
        self.radius = radius

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        cosine = normalize(embeddings) @ normalize(self.class_vectors).T
        squared_distance = self.radius**2 * (2 - 2 * cosine)
        own = labels[:, None] == torch.arange(cosine.shape[1], device=labels.device)
        pull = (squared_distance * own).sum(dim=1)
        return (pull + only(-squared_distance, ~own).logsumexp(dim=1)).mean()
