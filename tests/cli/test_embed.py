import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch.nn.functional import normalize
from torchvision.transforms import functional

from rovebench.errors import InputError
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.networks.hardware import default_device, uses_bf16
from rovebench.methods.networks.model import EmbeddingModel, ModelCard
from tests.tiny import saved_and_loaded


@pytest.mark.parametrize("name", ["ResNet18", "timm/resnet18.a1_in1k"])
@pytest.mark.slow
def test_a_hub_backbone_gives_timms_own_features(cli, tiny_photos, tmp_path, name):
    out = tmp_path / "new" / "photos.npz"
    result = cli(
        "embed", tiny_photos, "--backbone", name, "--image-size", 48, "--out", out, "--json"
    )
    saved, counts = np.load(out), {"images": 120, "species": 24, "embedding_size": 512}
    assert result.json == {"out": str(out), **counts, "model": saved["model"]}
    assert "(timm/resnet18.a1_in1k, 48 px)" in result.json["model"]
    assert saved["labels"][7] in saved["ids"][7]
    image = functional.to_tensor(Image.open(tiny_photos / saved["ids"][7]).convert("RGB"))
    side = max(image.shape[1:])
    assert image.shape[1:] == (side, side)
    image = functional.normalize(image, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    expected = normalize(network(image[None])).detach().numpy()[0]
    rounding = 0.1 if uses_bf16("auto", default_device()) else 1e-4
    assert np.linalg.norm(saved["embeddings"][7] - expected) < rounding


def test_a_transformer_is_built_for_the_image_size_and_survives_its_checkpoint(tmp_path):
    backbone = fetch_backbone("test_vit", image_size=32, pretrained=False)
    card = ModelCard(backbone.architecture, 32, "centre_crop", 8, unit_length=False)
    model = EmbeddingModel(backbone.build(), card).eval()
    loaded, images = saved_and_loaded(model, tmp_path), 255 * torch.rand(2, 3, 32, 32)
    assert torch.equal(loaded(images), model(images))
    assert (loaded.card.view, loaded.card.unit_length) == ("centre_crop", False)


def test_a_tree_from_photos_is_the_tree_from_their_embeddings(
    cli, tiny_photos, tiny_backbone, tmp_path
):
    model = ["--backbone", tiny_backbone, "--image-size", 32]
    cli("embed", tiny_photos, *model, "--out", tmp_path / "photos.npz")
    assert cli("tree", tiny_photos, *model, "--engine", "nj", "--out", tmp_path / "a").code == 0
    assert cli("tree", tmp_path / "photos.npz", "--engine", "nj", "--out", tmp_path / "b").code == 0
    assert (tmp_path / "a/tree.nwk").read_text() == (tmp_path / "b/tree.nwk").read_text()
    refused = cli("tree", tmp_path / "photos.npz", *model, "--out", tmp_path / "c")
    assert "not a folder of photos" in refused.stderr


class TestErrors:
    @pytest.fixture
    def refusal(self, cli, tiny_photos, tmp_path):
        def run(*flags):
            result = cli("embed", tiny_photos, "--out", tmp_path / "out.npz", *flags)
            assert result.code == 2
            assert not (tmp_path / "out.npz").exists()
            return result.stderr

        return run

    def test_a_misspelt_backbone(self, refusal):
        assert "resnet18" in refusal("--backbone", "resnett18")

    def test_photos_too_small_for_the_backbone(self):
        with pytest.raises(InputError, match="cannot take photos of 16 px"):
            fetch_backbone("convnext_atto", image_size=16, pretrained=False)

    def test_a_folder_without_a_model(self, refusal, tmp_path):
        assert "has no config.json" in refusal("--backbone", tmp_path)

    def test_a_pickle_is_never_opened(self, refusal, tmp_path):
        class Trap:
            def __reduce__(self):
                return open, (str(tmp_path / "sprung"), "w")

        (tmp_path / "model.pt").write_bytes(pickle.dumps(Trap()))
        assert "not a rovebench checkpoint" in refusal("--checkpoint", tmp_path / "model.pt")
        assert not (tmp_path / "sprung").exists()

    def test_weights_from_elsewhere(self, refusal, tiny_backbone):
        assert "not a rovebench checkpoint" in refusal("--checkpoint", tiny_backbone)

    def test_a_checkpoint_of_a_later_release(self, refusal, tmp_path):
        metadata = {"rovebench": json.dumps({"format_version": 3})}
        safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "model.safetensors", metadata)
        assert "Upgrade rovebench" in refusal("--checkpoint", tmp_path)

    def test_a_checkpoint_and_a_backbone(self, refusal, tmp_path):
        assert "--checkpoint alone" in refusal("--checkpoint", tmp_path, "--backbone", "resnet18")
