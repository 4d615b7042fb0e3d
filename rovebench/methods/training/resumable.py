"""What every kind of training keeps from epoch to epoch: its curves and its best model."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from rovebench.data.dataset import Split
from rovebench.embeddings import Embeddings
from rovebench.errors import RovebenchError
from rovebench.files import replacing
from rovebench.methods.checkpoints import FittedModel, Packed
from rovebench.methods.interface import Embedder
from rovebench.methods.settings import Recipe
from rovebench.scores.epochs import best_point

_STATE_VERSION = 1


def diverged(symptom: str, recipe: Recipe) -> RovebenchError:
    if recipe.loss is None:
        return RovebenchError(f"{symptom}. Try `rovebench method check`.")
    return RovebenchError(
        f"{symptom}. Try a --learning-rate below {recipe.learning_rate:g}, "
        "or --precision fp32, with another --out."
    )


class Resumable(ABC):
    def __init__(self) -> None:
        self.curves: list[dict[str, float]] = []  # one entry an epoch
        self.chosen_epochs: dict[Split, int] = {}
        self._chosen_vectors: dict[Split, torch.Tensor] = {}
        self._chosen = Packed()

    @abstractmethod
    def epochs(self) -> Iterator[dict[str, float]]:
        """Run the epochs that remain, and yield the point that each adds to the curves."""

    @abstractmethod
    def finish(self) -> tuple[FittedModel, dict[Split, Embeddings]]:
        """Return the model of the chosen epoch, and its outputs, to be scored."""

    @abstractmethod
    def stateful_parts(self) -> tuple[Any, ...]:
        """Return what `save` keeps. With nothing, a trial cannot be resumed."""

    def save(self, path: Path) -> None:
        state = {
            "format_version": _STATE_VERSION,
            "parts": [part.state_dict() for part in self.stateful_parts()],
            "curves": self.curves,
            "chosen": (self.chosen_epochs, self._chosen_vectors, self._chosen.tensors),
        }
        content = io.BytesIO()  # torch's own writer hides that a disk is full
        torch.save(state, content)
        with replacing(path) as partial:
            partial.write_bytes(content.getbuffer())

    def restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["format_version"] != _STATE_VERSION:
            raise RovebenchError("A newer rovebench began this trial. Upgrade to finish it.")
        for part, saved in zip(self.stateful_parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
        self.curves = state["curves"]
        self.chosen_epochs, self._chosen_vectors, self._chosen.tensors = state["chosen"]

    def _keep_if_best(
        self, split: Split, score: str, embeddings: Embeddings, embedder: Embedder | None
    ) -> None:
        """Call this once the epoch's point is on the curves."""
        point = self.curves[-1]
        if point["epoch"] and best_point(self.curves, split, score) is point:
            self.chosen_epochs[split] = int(point["epoch"])
            self._chosen_vectors[split] = torch.from_numpy(embeddings.vectors.copy())
            if embedder:
                self._chosen = Packed.of(embedder)
