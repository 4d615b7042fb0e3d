import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rovebench.methods.losses import LOSSES, find_loss, load_loss
from rovebench.methods.losses.base import LossContext
from rovebench.methods.networks.workers import Workers, chunks
from rovebench.methods.training.gradients import backpropagate

LABELS = torch.arange(7).repeat_interleave(2)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("chunk_size", [1, 4, 14, None])
def test_replay_gives_the_gradient_of_the_whole_batch_with_the_same_dropout(name, chunk_size):
    torch.manual_seed(0)
    first, last = nn.Linear(5, 30).double(), nn.Linear(30, 8).double()
    loss = load_loss(find_loss(name))(LossContext(7, 8)).double()
    parameters = [*first.parameters(), *last.parameters(), *loss.parameters()]
    inputs, masks = torch.randn(14, 5, dtype=torch.float64), {}

    def embed(rows):
        mask = nn.functional.dropout(torch.ones(rows.stop - rows.start, 30), 0.5)
        masks.setdefault(rows.start, mask)
        return last(first(inputs[rows]).tanh() * mask)

    value = backpropagate(embed, loss, LABELS, seed=3, workers=Workers(), chunk_size=chunk_size)

    whole = last(first(inputs).tanh() * torch.cat(list(masks.values())))
    torch.manual_seed(3)
    expected = loss(whole, LABELS)
    torch.testing.assert_close(value, expected.detach())
    for parameter, gradient in zip(
        parameters, torch.autograd.grad(expected, parameters), strict=True
    ):
        torch.testing.assert_close(parameter.grad, gradient, atol=1e-12, rtol=1e-9)


@given(st.integers(0, 200), st.integers(1, 9), st.none() | st.integers(1, 50))
def test_shares_and_chunks_cover_each_row_once(total, count, size):
    parts = [
        part for rank in range(count) for part in chunks(Workers(rank, count).share(total), size)
    ]
    assert [row for part in parts for row in range(total)[part]] == list(range(total))
    assert all(part.stop - part.start <= (size or total) for part in parts)
