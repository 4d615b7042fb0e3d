"""`rovebench embed`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.output import JsonFlag, print_json, stderr, stdout
from rovebench.errors import InputError

if TYPE_CHECKING:
    from rovebench.embeddings import Embeddings

_DEFAULT_BACKBONE, _DEFAULT_IMAGE_SIZE = "resnet18", 224

BackboneFlag = Annotated[
    str | None,
    typer.Option(
        help=f"A timm name, hub id or folder. Default {_DEFAULT_BACKBONE}.", show_default=False
    ),
]
CheckpointFlag = Annotated[
    Path | None,
    typer.Option(help="A trial's model.safetensors, in place of a backbone.", show_default=False),
]
ImageSizeFlag = Annotated[
    int | None,
    typer.Option(
        min=16, max=2048, help=f"For a backbone. Default {_DEFAULT_IMAGE_SIZE}.", show_default=False
    ),
]
SkipFlag = Annotated[bool, typer.Option("--skip-unreadable", help="Leave out damaged photos.")]


def embed(
    photos: Annotated[Path, typer.Argument(help="A dataset's folder or manifest.")],
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    backbone: BackboneFlag = None,
    checkpoint: CheckpointFlag = None,
    image_size: ImageSizeFlag = None,
    skip_unreadable: SkipFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Embed every photo, with a pretrained backbone or a trained model.

    Example: rovebench embed photos --backbone resnet18 --out photos.npz
    """
    from rovebench.embeddings import write_embeddings

    if out.suffix.lower() != ".npz" or out.is_dir():
        raise InputError(f"--out {out} must name a file that ends in .npz.")
    embeddings = embed_folder(photos, backbone, checkpoint, image_size, skip_unreadable)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_embeddings(embeddings, out)
    (images, size), species = embeddings.vectors.shape, len(set(embeddings.labels))
    if as_json:
        print_json({"out": str(out), "images": images, "species": species, "embedding_size": size})
    else:
        stdout.print(
            f"{out}: {images} photos of {species} species, {size} values each", soft_wrap=True
        )


def embed_folder(
    path: Path,
    backbone: str | None,
    checkpoint: Path | None,
    image_size: int | None,
    skip_unreadable: bool,
) -> "Embeddings":
    if checkpoint and (backbone or image_size):
        raise InputError(
            "A checkpoint has its own backbone and image size. Give --checkpoint alone."
        )
    from rich.progress import Progress

    from rovebench.data.reading import read_photos

    found = read_photos(path, skip_unreadable=skip_unreadable)

    from rovebench.learning.backbones import fetch_backbone
    from rovebench.learning.embedding import embed_photos
    from rovebench.learning.model import EmbeddingModel, ModelCard, load_model

    if checkpoint:
        model = load_model(checkpoint / "model.safetensors" if checkpoint.is_dir() else checkpoint)
    else:
        size = image_size or _DEFAULT_IMAGE_SIZE
        fetched = fetch_backbone(backbone or _DEFAULT_BACKBONE, image_size=size)
        model = EmbeddingModel(fetched.build(), ModelCard(fetched.architecture, size, "padded"))
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        bar = progress.add_task("Embedding", total=len(found.photos))
        return embed_photos(
            model,
            found.root,
            found.photos,
            on_progress=lambda done: progress.update(bar, completed=done),
        )
