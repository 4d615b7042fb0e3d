"""A pretrained backbone as it is."""

from dataclasses import dataclass

from rovebench.methods.interface import Embedder, Method, TrainingSet


@dataclass(frozen=True)
class Pooled(Method):
    network: Embedder

    def fit(self, training: TrainingSet) -> Embedder:
        return self.network
