import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import timm
from PIL import Image

from rovebench.embeddings import Embeddings, read_embeddings, write_embeddings
from rovebench.errors import InputError
from rovebench.methods.checkpoints import named, save_model
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.networks.embedder import NetworkEmbedder
from rovebench.methods.settings import Execution
from rovebench.workflows.embed import embed_photos
from rovebench.workflows.joining import read_collection
from rovebench_evaluation.client import _file_of
from tests.methods.own import written
from tests.tiny import write_backbone


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Six species of five photos in `old`. `new` has copies of the first two species."""
    folder, rng = tmp_path_factory.mktemp("collection"), np.random.default_rng(0)
    for number in range(6):
        (species := folder / "old" / f"Aus_s{number}").mkdir(parents=True)
        pattern = rng.uniform(60, 200, (4, 4, 3)).repeat(16, axis=0).repeat(16, axis=1)
        for photo in range(6):
            pixels = (pattern + rng.normal(0, 8, pattern.shape)).clip(0, 255).astype(np.uint8)
            path = species / f"{photo}.png" if photo else folder / f"query{number}.png"
            Image.fromarray(pixels).save(path)
        if number < 2:
            shutil.copytree(species, folder / "new" / species.name)
    return folder


@pytest.fixture(scope="module")
def collection(photos, tiny_backbone):
    path = photos / "collection.npz"
    write_embeddings(embed_photos(photos / "old", backbone=str(tiny_backbone), image_size=32), path)
    return path


@pytest.fixture
def like(cli, photos, tmp_path):
    """Embed `old` with the flags, and return the way to embed `new` like it."""
    old, new = tmp_path / "old.npz", tmp_path / "new.npz"

    def again(*flags):
        result = cli("embed", photos / "new", "--like", old, "--out", new, *flags)
        if result.code:
            assert result.code == 2
            return " ".join(result.stderr.split())
        first, second = read_embeddings(old), read_embeddings(new)
        assert (second.model, second.fitted_model) == (first.model, first.fitted_model)
        assert second.fitted_species == first.fitted_species
        gaps = np.linalg.norm(second.vectors - first.vectors[:10], axis=1)
        assert gaps.max() < 0.02 * np.sqrt(first.vectors.var(axis=0).sum())
        return "same"

    def first(*flags):
        result = cli("embed", photos / "old", "--out", old, *flags)
        assert result.code == 0, result.stderr
        return again

    return first


class TestLike:
    def test_whitened_parts_without_the_backbones_weights(self, like, tmp_path):
        network = timm.create_model("test_vit", num_classes=0)
        (folder := tmp_path / "vit").mkdir()
        timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
        assert like("--method", f"{folder}-parts-whitened", "--image-size", 160)() == "same"
        kept = read_embeddings(tmp_path / "old.npz").fitted_model.partition(b"\n")[2]
        assert not [name for name in safetensors.torch.load(kept) if "backbone" in name]

    @pytest.mark.slow
    def test_a_trained_loss(self, like, tiny_backbone):
        flags = ("--method", "triplet", "--backbone", tiny_backbone, "--image-size", 32)
        assert like(*flags, "--set", "epochs=1", "--set", "precision=fp32")() == "same"

    def test_a_backbone_that_moved_or_changed(self, like, tmp_path):
        write_backbone(folder := tmp_path / "network")
        again = like("--backbone", folder, "--image-size", 32)
        moved = folder.rename(tmp_path / "moved")
        assert "Say where that is with --backbone" in again()
        assert again("--backbone", moved) == "same"
        weights = safetensors.torch.load_file(file := moved / "model.safetensors")
        safetensors.torch.save_file({name: 2 * value for name, value in weights.items()}, file)
        assert "needs the weights" in again("--backbone", moved)
        assert "has its own method" in again("--image-size", 48)

    def test_a_checkpoint(self, like, tiny_backbone, tmp_path):
        def save(path, size):
            backbone = fetch_backbone(str(tiny_backbone), image_size=size)
            network = NetworkEmbedder.frozen(backbone, size, "padded", Execution())
            save_model(named(network, "mine", size, "padded"), path)

        save(path := tmp_path / "model.safetensors", 32)
        again = like("--checkpoint", path)
        assert again() == "same"
        moved = path.rename(tmp_path / "moved.safetensors")
        assert "There is no checkpoint" in again()
        save(path, 48)
        assert "was not made by" in again()
        assert again("--checkpoint", moved) == "same"

    def test_a_users_code_runs_only_if_it_is_named(self, like, tmp_path):
        again = like("--method", method := written(tmp_path), "--image-size", 32)
        assert "brings no code" in again()
        assert again("--method", method) == "same"
        written(tmp_path, other=("return vectors", "return -vectors"))
        assert "is now other code" in again("--method", method)

    def test_a_file_with_no_model_or_a_damaged_one(self, cli, photos, collection, tmp_path):
        whole, file = read_embeddings(collection), tmp_path / "other.npz"
        for model, cause in ((None, "does not carry"), (whole.fitted_model[:-9], "is damaged")):
            write_embeddings(replace(whole, fitted_model=model), file)
            with pytest.raises(InputError, match=cause):
                embed_photos(photos / "new", like=file)
        result = cli("embed", photos / "new", "--like", file, "--out", file)
        assert "would replace the collection" in result.stderr

    def test_a_service_is_not_sent_the_model(self, collection):
        sent = np.load(io.BytesIO(_file_of(read_embeddings(collection))))
        assert {"fitted_model", "digests"} <= {*np.load(collection)} - {*sent}


class TestJoining:
    @pytest.fixture
    def file(self, tmp_path):
        def write(name, numbers, labels, model="m", **more):
            vectors = np.array([np.random.default_rng(n).normal(size=8) for n in numbers])
            ids = tuple(f"{row}.jpg" for row in range(len(labels)))
            write_embeddings(
                Embeddings(vectors, tuple(labels), ids, model, **more), tmp_path / name
            )
            return tmp_path / name

        return write

    def test_two_files_give_the_tree_of_one_and_its_jplace(self, cli, file, tmp_path):
        (known := tmp_path / "known.nwk").write_text("((a,b),(c,d));")
        whole = file("whole.npz", range(10), "aabbccddee")
        halves = file("1.npz", range(5), "aabbc"), file("2.npz", range(4, 10), "ccddee")
        cli("tree", whole, "--known-tree", known, "--out", tmp_path / "one")
        result = cli("tree", *halves, "--known-tree", known, "--out", tmp_path / "two", "--json")
        assert "counted once (1)" in result.stderr
        assert result.json["photos"] == 10
        assert "placements.jplace" in result.json["files"]
        one, two = ((tmp_path / out / "placements.jplace").read_text() for out in ("one", "two"))
        assert one == two
        (placed,) = json.loads(one)["placements"]
        listed = sum(branch["probability"] for branch in result.json["placements"][0]["branches"])
        assert (placed["n"], sum(row[2] for row in placed["p"])) == (["e"], pytest.approx(listed))

    def test_refusals(self, file, tmp_path):
        first = file("1.npz", [0, 1], "ab")
        for second, cause in (
            (file("2.npz", [2], "c", model="n"), "different models or fits.*--like"),
            (file("3.npz", [2], "c", model=None), "does not name its model"),
            (file("4.npz", [1], "c"), "same photo is given as two species"),
            (tmp_path, "must all be files of embeddings"),
        ):
            with pytest.raises(InputError, match=cause):
                read_collection([first, second])

    def test_a_name_is_one_specimen_only_for_a_new_view_of_its_species(self, file, caplog):
        first = file("1.npz", [0, 1, 2], "aab", specimens="123", views="ddd")
        second = file("2.npz", [3, 4, 5], "aac", specimens="123", views="vdv")
        joined = read_collection([first, second])
        assert joined.specimens == ("1", "2", "3", "1", f"{second}:2", f"{second}:3")
        assert len(set(joined.ids)) == 6
        assert "further views" in caplog.text
        assert "taken as other specimens" in caplog.text

    def test_names_and_doubts_are_settled_over_all_files(self, file):
        files = [
            file("1.npz", [0, 1], ["Aus albus", "indet."], digests="pq"),
            file("2.npz", [2, 3], ["Aus albus L., 1758", "Aus niger"], digests="rq"),
            file("3.npz", [4], ["Aus sp."], digests="s"),
        ]
        joined = read_collection(files)
        assert joined.labels == ("Aus albus", "Aus albus", "Aus niger", "Aus sp.")
        assert joined.is_determined().tolist() == [True, True, True, False]


class TestIdentify:
    def test_new_photos_a_stranger_and_a_folder(self, cli, photos, collection, tmp_path):
        Image.new("RGB", (64, 64), "red").save(stranger := tmp_path / "stranger.png")
        queries = [photos / f"query{number}.png" for number in range(6)]
        given = (*queries, stranger, photos / "new")
        result = cli("identify", *given, "--collection", collection, "--json").json
        answers = result["photos"]
        assert (result["calibrated"], result["held_out_specimens"], len(answers)) == (True, 30, 17)
        for number, answer in enumerate(answers[:6]):
            assert answer["id"] == str(queries[number])
            assert (
                answer["species"][0]["name"] == answer["nearest"][0]["species"] == f"Aus_s{number}"
            )
            assert answer["species"][0]["probability"] > 0.8
        assert sum(answer["unknown"] for answer in answers[:6]) <= 1
        assert answers[6]["unknown"]
        assert [answer["in_collection"] for answer in answers] == [False] * 7 + [True] * 10
        text = cli("identify", queries[0], stranger, "--collection", collection).stdout
        assert f"{stranger}: unknown" in text

    def test_bad_photos(self, cli, photos, collection, tmp_path):
        def run(*given):
            return cli("identify", *given, "--collection", collection)

        assert "Found no photos" in run(tmp_path).stderr
        broken = tmp_path / "broken.jpg"
        assert "does not exist" in run(broken).stderr
        broken.write_text("no photo")
        assert run(broken, photos / "query0.png").code == 2
        skipped = run(broken, photos / "query0.png", "--skip-unreadable")
        assert (skipped.code, "Skipped" in skipped.stderr) == (0, True)
