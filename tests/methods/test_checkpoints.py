from dataclasses import dataclass

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import rovebench
from rovebench.methods.checkpoints import Packed, load_model, named, save_model


@dataclass
class Holder(rovebench.Embedder):
    content: object

    def embed(self, photos):
        raise NotImplementedError


NUMBERS = arrays.arrays(
    st.sampled_from([np.float16, np.float64, np.int64, np.uint8, np.bool_]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | NUMBERS
CONTENT = st.recursive(
    LEAVES | NUMBERS.map(torch.tensor),
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(st.text() | st.integers(), inner)
        | inner.map(Holder)
    ),
    max_leaves=12,
)


@given(CONTENT)
def test_whatever_an_embedder_may_hold_comes_back_from_its_file(tmp_path_factory, content):
    file, model = tmp_path_factory.getbasetemp() / "held", named(Holder(content), "a", 9, "padded")
    save_model(model, file)
    loaded = load_model(file, {"class Holder": Holder})
    assert repr(loaded.embedder) == repr(model.embedder)
    assert (loaded.name, loaded.image_size) == (model.name, 9)


def test_a_copy_is_safe_from_further_training_and_its_hash_follows_the_numbers():
    weights = torch.zeros(2, requires_grad=True)
    packed = Packed.of(Holder(weights))
    weights.data += 1
    assert packed.unpack().content.tolist() == [0, 0]
    assert Packed.of(Holder(torch.zeros(2))).digest == packed.digest
    assert Packed.of(Holder(weights)).digest != packed.digest
