"""Which loss gives the best trees of held-out clades, on DINOv2 with its early layers frozen.

    python benchmarks/methods.py DATASET [--loss A,B] [--adapt] [--cache FILE.safetensors]

Each photo and its mirror image pass the frozen layers once. On each of three clade splits, each
loss gets the rate that does best on validation, and then five new seeds are scored on test. Trees
are inferred from the protocol's traits, and from the whitened ones of `rovebench tree`.
"""

import argparse
import copy
import logging
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import rovebench
from rovebench.data.dataset import Dataset, Split
from rovebench.learning.backbones import Backbone, fetch_backbone
from rovebench.learning.embedding import labelled
from rovebench.learning.losses import LOSSES, find_loss
from rovebench.learning.losses.context import loss_context
from rovebench.learning.sampling import BalancedSampler
from rovebench.learning.settings import Recipe
from rovebench.learning.views import evaluation_view, working_copy
from rovebench.scores.seeds import mean_interval
from rovebench.specimens.traits import species_traits

SIZE, STEPS, BATCH, SEEDS, SPLITS, SEARCH_SEED = 224, 135, 32, 5, 3, 1000
FROZEN_RATES, ADAPTING_RATES = (1e-4, 1e-3, 1e-2), (1e-5, 1e-4, 1e-3)
MOVES_A_SPECIES = 20_000


@torch.no_grad()
def frozen_tokens(dataset: Dataset, backbone: Backbone) -> Tensor:
    """Return what enters the last block: photos x 2 mirrorings x tokens x width."""
    network, scaling = backbone.build().eval(), backbone.architecture
    network.blocks, network.norm = network.blocks[:-1], nn.Identity()
    tokens = []
    for photo in dataset.photos:
        view = evaluation_view(working_copy(dataset.root / photo.id, SIZE), SIZE, "padded")
        image = torch.tensor((np.asarray(view) / 255 - scaling.mean) / scaling.std).float()
        both = torch.stack([image, image.flip(1)]).permute(0, 3, 1, 2)
        tokens.append(network.forward_features(both).half())
    return torch.stack(tokens)


class LastBlock(nn.Module):
    """The last block and norm, for the class token alone, which spares the keys and values."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.block, self.norm = network.blocks[-1], network.norm

    def forward(self, tokens: Tensor) -> Tensor:
        block, attention, tokens = self.block, self.block.attn, tokens.float()
        with torch.no_grad():
            seen = block.norm1(tokens)
        shape = (3, attention.num_heads, attention.head_dim)
        to_query, to_key, to_value = attention.qkv.weight.unflatten(0, shape)
        query_bias, _, value_bias = attention.qkv.bias.unflatten(0, shape)
        query = torch.einsum("bw,hdw->bhd", seen[:, 0], to_query) + query_bias
        sought = torch.einsum("bhd,hdw->bhw", query * attention.scale, to_key)
        found = (sought @ seen.mT).softmax(dim=2) @ seen
        values = torch.einsum("bhw,hdw->bhd", found, to_value) + value_bias
        first = tokens[:, 0] + block.ls1(attention.proj(values.flatten(1)))
        return self.norm(first + block.ls2(block.mlp(block.norm2(first))))


class Experiment:
    def __init__(self, dataset: Dataset, inputs: Tensor, trunk: nn.Module) -> None:
        self.dataset, self.inputs, self.trunk = dataset, inputs, trunk
        self.unconverged = 0

    def rows(self, split: Split) -> np.ndarray:
        species = [photo.species for photo in self.dataset.photos]
        return np.flatnonzero(np.isin(species, self.dataset.splits[split]))

    def train(self, name: str, rate: float, seed: int) -> tuple[nn.Module, bool]:
        torch.manual_seed(seed)
        rng, source = np.random.default_rng(seed), find_loss(name)
        context = loss_context(self.dataset, rovebench.STANDARD_1, source, Recipe.embedding_size)
        head = nn.Linear(self.inputs.shape[-1], Recipe.embedding_size)
        model, loss = nn.Sequential(copy.deepcopy(self.trunk), head), source.load()(context)
        groups = [
            {"params": list(model.parameters()), "weight_decay": Recipe.weight_decay},
            {"params": list(loss.parameters()), "lr": Recipe.loss_learning_rate},
        ]
        optimiser, rows = torch.optim.Adam(groups, lr=rate, fused=True), self.rows("train")
        labels = [context.species.index(self.dataset.photos[row].species) for row in rows]
        sampler = BalancedSampler(labels, with_replacement=False)
        for _ in range(STEPS):
            batch = sampler.draw(BATCH, rng)
            optimiser.zero_grad()
            embeddings = model(self.inputs[rows[batch], rng.integers(2, size=BATCH)])
            loss(embeddings, torch.tensor(labels)[batch]).backward()
            optimiser.step()
        return model, loss.unit_length

    @torch.no_grad()
    def score(self, model: nn.Module, unit_length: bool, split: Split, seed: int) -> list[float]:
        """Return the relative align with the protocol's traits, and with whitened ones."""
        vectors = model(self.inputs[self.rows(split), 0])
        vectors = normalize(vectors) if unit_length else vectors
        embeddings = labelled(vectors.numpy(), self.dataset.photos_of(split))
        moves = MOVES_A_SPECIES * len(self.dataset.splits[split])

        def whitened(_: object, settings: rovebench.InferenceSettings) -> object:
            return rovebench.infer_tree(species_traits(embeddings), settings)

        results = [
            rovebench.evaluate(
                embeddings,
                self.dataset.reference,
                protocol=rovebench.STANDARD_1,
                inference=rovebench.InferenceSettings(seed=seed, moves=moves, threads=1),
                engine=engine,
            )
            for engine in (rovebench.infer_tree, whitened)
        ]
        self.unconverged += sum(split == "test" and not result.converged for result in results)
        return [result.scores["relative_align"] for result in results]

    def test(self, loss: str, rates: tuple[float, ...]) -> list[list[float]]:
        if loss == "untrained":
            return [self.score(self.trunk, True, "test", seed) for seed in range(SEEDS)]
        tried = {
            rate: np.mean(self.score(*self.train(loss, rate, SEARCH_SEED), "val", SEARCH_SEED))
            for rate in rates
        }
        rate = min(tried, key=tried.__getitem__)
        print(f"  {loss}: rate {rate:g}, {tried[rate]:.3f} on validation", flush=True)
        return [self.score(*self.train(loss, rate, seed), "test", seed) for seed in range(SEEDS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--loss", default=",".join(["untrained", *LOSSES]))
    parser.add_argument("--adapt", action="store_true", help="train the last block too")
    parser.add_argument("--cache", type=Path, help="keeps this dataset's tokens for the next run")
    flags = parser.parse_args()
    logging.disable(logging.WARNING)  # unconverged trees are counted instead
    splits = [rovebench.read_dataset(flags.dataset, split_seed=seed) for seed in range(SPLITS)]
    backbone = fetch_backbone("dinov2-small", image_size=SIZE)
    if flags.cache and flags.cache.exists():
        inputs = safetensors.torch.load_file(flags.cache)["tokens"]
    else:
        inputs = frozen_tokens(splits[0], backbone)
        if flags.cache:
            safetensors.torch.save_file({"tokens": inputs}, flags.cache)
    trunk: nn.Module = LastBlock(backbone.build())
    if not flags.adapt:
        with torch.no_grad():
            inputs, trunk = torch.stack([trunk(both) for both in inputs]), nn.Identity()
    for loss in flags.loss.split(","):
        experiments = [Experiment(dataset, inputs, trunk) for dataset in splits]
        rates = ADAPTING_RATES if flags.adapt else FROZEN_RATES
        scores = np.array([experiment.test(loss, rates) for experiment in experiments])
        for name, of_traits in zip(("protocol", "whitened"), scores.T, strict=True):
            mean, half_width = mean_interval(of_traits.mean(axis=1))
            by_split = of_traits.mean(axis=0).round(3)
            print(f"{loss}, {name} traits: {mean:.3f} ± {half_width:.3f}, by split {by_split}")
        print(f"  {sum(e.unconverged for e in experiments)} test trees unconverged", flush=True)


if __name__ == "__main__":
    main()
