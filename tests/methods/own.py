"""Methods as users write them."""

import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs" / "methods.md").read_text()
PROBE = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]

# Fits in no time, and needs no backbone.
COLOURS = """
from dataclasses import dataclass
import numpy as np
import rovebench

@dataclass
class Scaled(rovebench.Embedder):
    scale: np.ndarray

    def embed(self, photos):
        vectors = photos.as_array()[:, ::4, ::4].reshape(len(photos), -1) * self.scale
        return vectors

class Colours(rovebench.Method):
    deterministic = True

    def __init__(self, power=1.0, steps=2, centred=False, note="none"):
        self.power = power

    def fit(self, training):
        pixels = training.photos.as_array()[:, ::4, ::4].reshape(len(training.photos), -1)
        return Scaled(1 / (1 + pixels.std(axis=0)) ** self.power)
"""


def written(folder, code=COLOURS, name="Colours", **replacements):
    for old, new in replacements.values():
        assert old in code
        code = code.replace(old, new)
    (folder / "mine.py").write_text(code)
    return f"{folder / 'mine.py'}:{name}"
