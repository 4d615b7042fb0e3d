import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rovebench.methods.losses.base import Loss, LossContext


class ArcFace(Loss):
    """Cross-entropy on cosines to class vectors, with an angle added for the true class.

    The paper clamps negative cosines to zero; pytorch-metric-learning does not.
    """

    def __init__(self, context: LossContext, margin: float = 0.5, scale: float = 16.0) -> None:
        super().__init__(context)
        self.as_run, self.margin, self.scale = context.as_run, margin, scale
        bound = context.embedding_size**-0.5
        vectors = torch.empty(context.classes, context.embedding_size).uniform_(-bound, bound)
        self.class_vectors = nn.Parameter(vectors)

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        # The paper's 1 - 1e-10 rounds to 1 in float32, where arccos has no finite slope.
        gap = 1e-10 if self.as_run else max(1e-10, torch.finfo(embeddings.dtype).eps)
        cosine = (normalize(embeddings) @ normalize(self.class_vectors).T).clamp(1e-10, 1 - gap)
        own = labels[:, None] == torch.arange(cosine.shape[1], device=labels.device)
        own_cosine = ((cosine * own).sum(dim=1).arccos() + self.margin).cos()
        logits = self.scale * torch.where(own, own_cosine[:, None], cosine)
        return (logits.logsumexp(dim=1) - self.scale * own_cosine).mean()
