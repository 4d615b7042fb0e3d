import shutil

import numpy as np
import pytest
from PIL import Image

import rovebench
from rovebench.methods.networks.runner import Runner


@pytest.fixture
def embed(tiny_backbone, tmp_path, monkeypatch):
    """Return embeddings, and how many photos the network was run on."""
    monkeypatch.setenv("ROVEBENCH_CACHE", str(tmp_path / "cache"))
    counts, run = [], Runner.embed
    monkeypatch.setattr(Runner, "embed", lambda *given: counts.append(given[2]) or run(*given))

    def call(photos, ending="", **flags):
        counts.clear()
        flags = {"method": f"{tiny_backbone}{ending}", "image_size": 32} | flags
        return rovebench.embed_photos(photos, **flags), sum(counts)

    return call


def test_a_photo_is_embedded_once_whatever_the_split_the_method_or_its_name(
    embed, tiny_photos, tmp_path
):
    test, count = embed(tiny_photos, split="test")
    assert count == len(test.labels)
    first, count = embed(tiny_photos)
    assert count == 120 - len(test.labels)
    assert embed(tiny_photos, "-whitened")[1] == 0

    moved = shutil.copytree(tiny_photos, tmp_path / "moved")
    Image.open(moved / first.ids[3]).rotate(90).save(moved / first.ids[3])
    again, count = embed(moved)
    assert count == 1
    assert np.flatnonzero((again.vectors != first.vectors).any(axis=1)).tolist() == [3]


@pytest.mark.parametrize("other", [{"image_size": 48}, {"settings": {"precision": "bf16"}}])
def test_another_model_shares_nothing(embed, tiny_photos, other):
    first, _ = embed(tiny_photos, split="val", settings={"precision": "fp32"})
    assert embed(tiny_photos, split="val", **other)[1] == len(first.labels)


def test_a_damaged_or_unwritable_cache_costs_only_time(embed, tiny_photos, tmp_path):
    first, _ = embed(tiny_photos, split="val")
    next((tmp_path / "cache").rglob("*.npy")).write_bytes(b"\x93NUMPY")
    assert embed(tiny_photos, split="val")[1] == 1
    shutil.rmtree(tmp_path / "cache/features-v1")
    (tmp_path / "cache/features-v1").write_text("in the way")
    again, count = embed(tiny_photos, split="val")
    assert (count, np.array_equal(again.vectors, first.vectors)) == (len(first.labels), True)
