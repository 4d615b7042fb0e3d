"""The demo's FILE.py:CLASS: a photo's vector is just its pixels, at a small size."""

from dataclasses import dataclass

import numpy as np

from rovebench.methods.interface import Embedder, Method, TrainingSet
from rovebench.methods.photos import Photos


@dataclass
class Pixels(Embedder):
    side: int

    def embed(self, photos: Photos) -> np.ndarray:
        small = [np.asarray(photo.resize((self.side, self.side))) for photo in photos]
        return np.reshape(small, (len(small), -1)) / 255


class Thumbnail(Method):
    deterministic = True

    def __init__(self, side: int = 16) -> None:
        self.side = side

    def fit(self, training: TrainingSet) -> Embedder:
        return Pixels(self.side)
