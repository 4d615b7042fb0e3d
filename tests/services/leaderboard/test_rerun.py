import csv
import hashlib
import shutil

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from rovebench.data.images import load_photo
from rovebench.data.opening import read_dataset
from rovebench.embeddings import read_embeddings
from rovebench.errors import InputError
from rovebench.phylo.io.tree_files import read_tree
from rovebench.protocols import STANDARD_1, protocol_named
from rovebench.workflows.rerun import running
from rovebench.workflows.rerun.running import Benchmark, Command, rerun_seeds
from rovebench.workflows.rerun.sealing import seal


@pytest.fixture(scope="module")
def dataset(tiny_photos, tmp_path_factory):
    """Each photo has its species in a caption too."""
    root = shutil.copytree(tiny_photos, tmp_path_factory.mktemp("captioned") / "beetles")
    for photo in read_dataset(root).photos:
        caption = PngImagePlugin.PngInfo()
        caption.add_text("Title", photo.species)
        load_photo(root / photo.id).save(root / photo.id, "PNG", pnginfo=caption)
    return read_dataset(root)


def test_the_sealed_copy_has_the_held_out_pixels_and_nothing_else_of_them(dataset, tmp_path):
    key = seal(dataset, tmp_path)
    held_out = [*dataset.splits["val"], *dataset.splits["test"]]
    assert set(key.values()) == {photo for photo in dataset.photos if photo.species in held_out}
    for name, photo in key.items():
        assert np.array_equal(Image.open(tmp_path / name), load_photo(dataset.root / photo.id))
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        content = str(path.resolve()).encode() + path.read_bytes()
        assert not [name for name in [*held_out, str(dataset.root)] if name.encode() in content]
        assert hashlib.sha256(path.read_bytes()).hexdigest() not in {p.digest for p in key.values()}
    in_order = [key[name].species for name in sorted(key)]
    assert sum(map(str.__ne__, in_order, in_order[1:])) > 2 * len(held_out)

    assert set(read_tree(tmp_path / "phylogeny.nwk").taxa) == set(dataset.splits["train"])
    with (tmp_path / "train.csv").open() as file:
        copied = {(tmp_path / r["path"]).read_bytes(): r["species"] for r in csv.DictReader(file)}
    train = dataset.photos_of("train")
    assert copied == {(dataset.root / photo.id).read_bytes(): photo.species for photo in train}


def test_the_method_gets_no_secret_and_must_write_a_file(dataset, tmp_path, monkeypatch):
    for name in ("ROVEBENCH_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "PHOTOS"):
        monkeypatch.setenv(name, "not-for-the-method")
    benchmark = Benchmark(dataset, STANDARD_1, dataset.photos_of("test"))
    with pytest.raises(InputError, match=r"wrote no \.npz"):
        rerun_seeds(Command("env > seen", folder=tmp_path), benchmark, seeds=3, out=tmp_path)
    seen = (tmp_path / "seen").read_text()
    assert "ROVEBENCH_SEED=0" in seen
    assert "not-for-the-method" not in seen


@pytest.mark.parametrize(("protocol", "chosen"), [("standard-1", 2), ("paper-2022", 1)])
def test_the_epoch_is_chosen_as_the_protocol_says(dataset, tmp_path, monkeypatch, protocol, chosen):
    """Epoch 1 is perfect on test; epochs 2 and 10 are perfect on validation."""
    key, runs = {}, []
    monkeypatch.setattr(running, "seal", lambda *args, **_: key.update(seal(*args)) or key)

    def run(_method, _scratch, epochs, seed):
        runs.append(seed)
        rng, species = np.random.default_rng(seed), [photo.species for photo in key.values()]
        for epoch, split in {1: "test", 2: "val", 10: "val"}.items():
            known = 10 * np.equal.outer(species, dataset.splits[split])
            vectors = np.hstack([np.full((len(key), 1), epoch), known, rng.random((len(key), 4))])
            np.savez(epochs / f"epoch{epoch}.npz", embeddings=vectors, ids=[*key], labels=[*key])

    monkeypatch.setattr(running, "_run", run)
    benchmark = Benchmark(dataset, protocol_named(protocol), dataset.photos_of("test"))
    files = rerun_seeds(Command("unused"), benchmark, seeds=3, out=tmp_path)
    for embeddings in map(read_embeddings, files):
        assert set(embeddings.vectors[:, 0]) == {chosen}
        assert embeddings.ids == tuple(photo.id for photo in dataset.photos_of("test"))

    files[1].unlink()
    key.clear()
    assert rerun_seeds(Command("unused"), benchmark, seeds=3, out=tmp_path) == files
    assert runs == [0, 1, 2, 1]
