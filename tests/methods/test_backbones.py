import shutil

import pytest
import timm
import torch
from huggingface_hub import hf_hub_download

from rovebench.errors import InputError
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.networks.freezing import freeze_all_but

# Every 64th value of pooler_output, from Dinov2Model in transformers 5.27.1.
DINOV2_OF_WAVES = [-2.195619, -1.131234, -1.871435, 1.740418, 1.649488, 3.236242]


@pytest.mark.slow
def test_dinov2_gives_the_features_of_the_library_that_its_weights_are_for():
    waves = torch.sin(torch.arange(3 * 518 * 518, dtype=torch.float64) / 97).float()
    with torch.no_grad():
        network = fetch_backbone("DINOv2", image_size=518).build().eval()
        features = network(waves.view(1, 3, 518, 518))[0]
    assert features[::64].tolist() == pytest.approx(DINOV2_OF_WAVES, abs=1e-3)


@pytest.mark.slow
def test_dinov2_from_a_folder_is_the_hubs(tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(hf_hub_download("facebook/dinov2-small", name), tmp_path)
    local, named = (
        fetch_backbone(name, image_size=56) for name in (str(tmp_path), "facebook/dinov2-small")
    )
    assert (local.architecture, local.weights) == (named.architecture, named.weights)
    assert named.architecture.name == "vit_small_patch14_dinov2"  # which method hashes hold
    assert local.origin.startswith("folder@")
    assert named.origin.startswith("facebook/dinov2-small@")


def test_bioclip_is_asked_of_its_makers_and_a_failed_download_is_explained(monkeypatch):
    def refuse(repo_id, filename, **_):
        raise OSError(f"no route to {repo_id}/{filename}")

    monkeypatch.setattr(timm.models._hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match="no route to imageomics/bioclip/open_clip_"):
        fetch_backbone("BioCLIP", image_size=224)


def test_a_transformers_stages_are_its_blocks():
    network = timm.create_model("test_vit", num_classes=0)
    freeze_all_but(network, 1)
    trained = [name for name, values in network.named_parameters() if values.requires_grad]
    assert {name.rsplit(".", name.count(".") - 1)[0] for name in trained} == {
        "blocks.5",
        "norm.weight",
        "norm.bias",
    }
    with pytest.raises(InputError, match="at most 5"):
        freeze_all_but(network, 6)
