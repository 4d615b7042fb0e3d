from dataclasses import replace

import pytest

from rovebench.data.opening import read_dataset
from rovebench.methods.fitting import Task
from rovebench.methods.naming import as_named_loss, frozen
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.settings import Recipe
from rovebench.protocols import STANDARD_1


@pytest.fixture(scope="session")
def task(tiny_photos, tiny_backbone):
    """Make a task that trains in a second, with some of its recipe or its fields changed."""
    dataset = read_dataset(tiny_photos)
    backbone = fetch_backbone(str(tiny_backbone), image_size=32)
    recipe = Recipe(image_size=32, embedding_size=16, epochs=3, batch_size=16, learning_rate=1e-3)

    def make(*, protocol=STANDARD_1, seed=0, splits=("val", "test"), **changes):
        changed = replace(recipe, **changes)
        method = as_named_loss(changed.loss) if changed.loss else frozen("tiny")
        return Task(dataset, method, backbone, changed, protocol, seed, splits)

    return make
