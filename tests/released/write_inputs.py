"""Made-up photos, models and settings for a release to work on."""

import json
import shutil
import zlib

import numpy as np
import safetensors.numpy
import safetensors.torch
import timm
import torch

import rovebench

OWN_LOSS = """\
import torch
from torch.nn.functional import cross_entropy, normalize

import rovebench


class OwnLoss(rovebench.Loss):
    def __init__(self, context):
        super().__init__(context)
        self.vectors = torch.nn.Parameter(torch.randn(context.classes, context.embedding_size))

    def forward(self, embeddings, labels):
        return cross_entropy(10 * normalize(embeddings) @ normalize(self.vectors).T, labels)
"""
_COMMON = """\
format_version: 1
data: photos
backbone: backbone
image_size: 32
batch_size: 16
seeds: 1
precision: fp32
cpus_per_worker: 1
gpus_per_worker: 0
"""
SWEEPS = {
    # Neighbour joining, as a sampler would turn another CPU's rounding into other trees.
    "losses": "loss: [multisimilarity, own_loss.py:OwnLoss, contrastive]\nepochs: 5\n"
    "learning_rate: 1e-3\nembedding_size: 8\ntree_engine: nj\ncheckpoint_seconds: 0\n",
    "search": "protocol: paper-2022\nloss: margin\nepochs: 1\nlearning_rate: [1e-3, 1e-4]\n"
    "embedding_size: 8\ntrained_stages: 1\ntree_moves: 2000\n",
    "classify": "pretrained: true\nepochs: 1\n",
}


def write_settings(folder):
    (folder / "own_loss.py").write_text(OWN_LOSS)
    for name, text in SWEEPS.items():
        (folder / f"{name}.yaml").write_text(_COMMON + text)


def write_other_datasets(folder):
    """Write the same photos with no tree, with a taxonomy, and as a published dataset."""
    dataset = rovebench.read_dataset(folder / "photos")
    held_out = {split: ", ".join(names) for split, names in dataset.splits.items()}
    properties = {
        "no_tree": "flip: none\n",
        "taxonomy": "format_version: 1\nflip: both\nsimulated: true\ntree: taxonomy\n"
        "split:\n  val: Family0\n  test: Family1\n",
        "published": f"published: cub200\nsplit:\n  test: {held_out['val']}, {held_out['test']}\n",
    }
    for name, text in properties.items():
        shutil.copytree(folder / "photos/images", folder / name / "images")
        (folder / name / "dataset.yaml").write_text(text)
    shutil.copy(folder / "photos/phylogeny.nwk", folder / "published")
    genera = sorted(set(dataset.genera.values()))
    rows = [f"{genus},Tribe{n % 6},Family{n % 3}\n" for n, genus in enumerate(genera)]
    (folder / "taxonomy/taxonomy.csv").write_text("genus,tribe,family\n" + "".join(rows))


def write_tray(folder, photo):
    folder.mkdir()
    shutil.copy(photo, folder / "tray.jpg")
    box = {"rect": [0, 0, 1, 1], "fields": {"scientificName": "Genus species"}}
    document = {"inselect version": 2, "scanned extension": ".jpg", "items": [box]}
    (folder / "tray.inselect").write_text(json.dumps(document))


def write_embeddings_and_traits(folder):
    dataset = rovebench.read_dataset(folder / "photos")
    photos, rng = dataset.photos_of("test"), np.random.default_rng(0)
    labels, ids = tuple(p.species for p in photos), tuple(p.id for p in photos)
    genus_means = {genus: rng.normal(size=12) for genus in dataset.genera.values()}
    means = {name: genus_means[g] + rng.normal(0, 0.6, 12) for name, g in dataset.genera.items()}
    for name, noise in (("sharp", 0.7), ("blurred", 1.5)):
        for seed in range(3):
            vectors = np.float32([rng.normal(means[label], noise) for label in labels])
            embeddings = rovebench.Embeddings(vectors, labels, ids)
            rovebench.write_embeddings(embeddings, folder / f"{name}{seed}.npz")
    # More columns than standard-1 keeps as traits.
    wide = np.float32([rng.normal(np.tile(means[label], 12), 2) for label in labels])
    rovebench.write_embeddings(rovebench.Embeddings(wide, labels, ids), folder / "wide.npz")
    test = dataset.splits["test"]
    rows = [f"{name},{','.join(f'{value:.3f}' for value in means[name][:4])}\n" for name in test]
    (folder / "traits.csv").write_text("species,a,b,c,d\n" + "".join(rows))
    known = rovebench.format_newick(dataset.reference.pruned(test[1:]))
    (folder / "known.nwk").write_text(known + "\n")


def write_resnet(folder):
    torch.manual_seed(0)
    arguments = {"layers": [1, 1, 1, 1], "channels": [8, 8, 8, 16], "zero_init_last": False}
    arguments |= {"stem_type": "deep", "stem_width": 4}
    network = timm.create_model("resnet18", num_classes=0, **arguments)
    for name, values in network.state_dict().items():
        if values.ndim == 1:
            values += torch.rand_like(values) * (0.5 if name.endswith("var") else 0.1)
    folder.mkdir()
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "resnet18", "num_classes": 0, "model_args": arguments}
    config["pretrained_cfg"] = {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.25, 0.3], "num_classes": 0}
    (folder / "config.json").write_text(json.dumps(config))


def write_dinov2(folder):
    """Write a random DINOv2 as the transformers library would.

    Release 1 builds none below the small one, of 88 MB. So the weights repeat a short sequence,
    each tensor from another place in it, and pack into a few kB.
    """
    width, sequence = 384, np.random.default_rng(0).normal(size=4099)
    shapes = {"cls_token": (1, 1, width), "mask_token": (1, width)}
    shapes["position_embeddings"] = (1, 37 * 37 + 1, width)
    shapes = {f"embeddings.{name}": shape for name, shape in shapes.items()}
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in (f"encoder.layer.{number}" for number in range(12)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (width, width)
        layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
        layers |= {f"{block}.norm{number}": (width,) for number in (1, 2)}
        shapes |= {f"{block}.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    def weights(name, shape):
        centre = 1 if len(shape) == 1 and "weight" in name else 0.3 if "lambda" in name else 0
        values = np.resize(np.roll(sequence, zlib.crc32(name.encode())), shape)
        return np.float32(centre + 0.04 * values)

    folder.mkdir(parents=True)
    tensors = {name: weights(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": "dinov2", "architectures": ["Dinov2Model"], "hidden_size": width}
    config |= {"num_hidden_layers": 12, "num_attention_heads": 6, "mlp_ratio": 4}
    config |= {"image_size": 518, "patch_size": 14, "layer_norm_eps": 1e-6}
    (folder / "config.json").write_text(json.dumps(config))
    scaling = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    scaling["image_processor_type"] = "BitImageProcessor"
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
