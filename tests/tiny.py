"""Datasets and a backbone small enough to train in a second."""

import json

import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image

from rovebench.data.simulation.evolution import simulate_dataset
from rovebench.methods.checkpoints import load_model, named, save_model
from rovebench.methods.networks.embedder import NetworkEmbedder


def write_dataset(folder):
    simulate_dataset(folder, species=24, photos_per_species=5, image_size=48)
    return folder


def write_tinted_dataset(folder):
    """Write species that differ in tint, in very different light: sure to be learned. No tree."""
    rng = np.random.default_rng(0)
    tints = [sign * 30 * axis for axis in np.eye(3) - 1 / 3 for sign in (1, -1)]
    for split in ("train", "val", "test"):
        for number, tint in enumerate(tints):
            (species := folder / split / f"{split}{number}_sp").mkdir(parents=True)
            for photo in range(8):
                pixels = rng.uniform(50, 200) + tint + rng.normal(0, 2, (32, 32, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(species / f"{photo}.png")
    return folder


def write_backbone(folder):
    """Write a small ResNet as the model hub stores one, with batch norms that do something."""
    torch.manual_seed(0)
    arguments = {"layers": [1, 1, 1, 1], "channels": [32, 32, 32, 32], "zero_init_last": False}
    network = timm.create_model("resnet18", num_classes=0, **arguments)
    for name, values in network.state_dict().items():
        if values.ndim == 1:
            values += torch.rand_like(values) * (0.5 if name.endswith("var") else 0.1)
    folder.mkdir(exist_ok=True)
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "resnet18", "num_classes": 0, "model_args": arguments}
    config["pretrained_cfg"] = {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.25, 0.3], "num_classes": 0}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def saved_and_loaded(network, folder):
    model = named(NetworkEmbedder(network), "a network", network.card.image_size, network.card.view)
    save_model(model, folder / "trained.safetensors")
    return load_model(folder / "trained.safetensors").embedder.model.eval()
