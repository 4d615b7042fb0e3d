"""What every kind of training keeps from epoch to epoch: its curves and its best model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from rovebench.data.dataset import Split
from rovebench.embeddings import Embeddings
from rovebench.errors import RovebenchError
from rovebench.methods.networks.model import EmbeddingModel
from rovebench.methods.settings import Recipe

_STATE_VERSION = 1


def diverged(symptom: str, recipe: Recipe) -> RovebenchError:
    return RovebenchError(
        f"{symptom}. Try a --learning-rate below {recipe.learning_rate:g}, "
        "or --precision fp32, with another --out."
    )


class Resumable(ABC):
    model: EmbeddingModel

    def __init__(self) -> None:
        self.curves: list[dict[str, float]] = []  # one entry an epoch, from before the first step
        self.chosen_epochs: dict[Split, int] = {}
        self._chosen_vectors: dict[Split, torch.Tensor] = {}
        self._chosen_weights: dict[str, torch.Tensor] = {}

    @abstractmethod
    def epochs(self) -> Iterator[dict[str, float]]:
        """Run the epochs that remain, and yield the point that each adds to the curves."""

    @abstractmethod
    def finish(self) -> dict[Split, Embeddings]:
        """Put the chosen weights into the model, and return its outputs, to be scored."""

    @abstractmethod
    def _stateful_parts(self) -> tuple[Any, ...]: ...

    def save(self, path: Path) -> None:
        state = {
            "format_version": _STATE_VERSION,
            "parts": [part.state_dict() for part in self._stateful_parts()],
            "curves": self.curves,
            "chosen": (self.chosen_epochs, self._chosen_vectors, self._chosen_weights),
        }
        torch.save(state, path)

    def restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["format_version"] != _STATE_VERSION:
            raise RovebenchError("A newer rovebench began this trial. Upgrade to finish it.")
        for part, saved in zip(self._stateful_parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
        self.curves = state["curves"]
        self.chosen_epochs, self._chosen_vectors, self._chosen_weights = state["chosen"]

    def _keep_if_best(
        self,
        split: Split,
        score: str,
        point: dict[str, float],
        embeddings: Embeddings,
        *,
        with_weights: bool,
    ) -> None:
        best = self.chosen_epochs.get(split)
        if best is not None and point[score] <= self.curves[best][score]:
            return
        self.chosen_epochs[split] = int(point["epoch"])
        self._chosen_vectors[split] = torch.from_numpy(embeddings.vectors)
        if with_weights:
            weights = self.model.state_dict()
            self._chosen_weights = {name: value.clone() for name, value in weights.items()}
