import numpy as np
import torch
from torch.nn.functional import normalize

import rovebench


def path_lengths(context):
    tree = context.tree
    under = tree.membership()[:-1][:, [tree.taxa.index(name) for name in context.species]]
    lengths = np.ones(len(under)) if tree.lengths is None else tree.lengths[:-1]
    shared = (under.T * lengths) @ under
    paths = shared.diagonal() + shared.diagonal()[:, None] - 2 * shared
    return torch.tensor(paths / paths.mean(), dtype=torch.float32)


class Paths(rovebench.Loss):
    """Squared distances between embeddings follow the path lengths of the training tree."""

    def __init__(self, context):
        super().__init__(context)
        self.register_buffer("paths", path_lengths(context))

    def forward(self, embeddings, labels):
        unit = normalize(embeddings)
        squares, paths = 2 - 2 * unit @ unit.T, self.paths[labels][:, labels]
        return (squares / squares.mean() - paths / paths.mean()).square().mean()


class Brownian(rovebench.Loss):
    """The likelihood of the batch's species means, with the rate profiled out and the Jacobian."""

    def __init__(self, context):
        super().__init__(context)
        self.register_buffer("paths", path_lengths(context))

    def forward(self, embeddings, labels):
        n = len(labels)
        contrasts = torch.linalg.eigh(torch.eye(n) - 1 / n)[1][:, 1:]
        covariance = -contrasts.T @ self.paths[labels][:, labels] @ contrasts / 2 + 0.1 * torch.eye(
            n - 1
        )
        white = torch.linalg.solve_triangular(
            torch.linalg.cholesky(covariance), contrasts.T @ normalize(embeddings), upper=False
        )
        gram = white @ white.T
        gram = gram / gram.diagonal().mean()
        return -torch.logdet(gram + 1e-3 * torch.eye(n - 1)) / (n - 1)
