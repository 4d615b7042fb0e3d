"""A method that is none of rovebench's code: each photo's mean colour."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

data = Path(os.environ["ROVEBENCH_DATA"])
ids = [f"held_out/{path.name}" for path in (data / "held_out").iterdir()]
colours = [np.asarray(Image.open(data / name)).mean(axis=(0, 1)) for name in ids]
np.savez(Path(os.environ["ROVEBENCH_OUT"], "final.npz"), embeddings=colours, ids=ids, labels=ids)
