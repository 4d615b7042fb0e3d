"""`rovebench embed`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.output import JsonFlag, print_json, stderr, stdout
from rovebench.errors import InputError
from rovebench.methods.settings import PARTWISE, Recipe

if TYPE_CHECKING:
    from rovebench.data.dataset import PhotoSet
    from rovebench.embeddings import Embeddings

BackboneFlag = Annotated[
    str | None,
    typer.Option(
        help=f"dinov2, bioclip, a timm name or a folder. Default {PARTWISE}.", show_default=False
    ),
]
CheckpointFlag = Annotated[
    Path | None,
    typer.Option(help="A trial's model.safetensors, in place of a backbone.", show_default=False),
]
ImageSizeFlag = Annotated[
    int | None,
    typer.Option(
        min=16, max=2048, help=f"For a backbone. Default {Recipe.image_size}.", show_default=False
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
    from rovebench.data.opening import read_photos
    from rovebench.embeddings import write_embeddings

    if out.suffix.lower() != ".npz" or out.is_dir():
        raise InputError(f"--out {out} must name a file that ends in .npz.")
    found = read_photos(photos, skip_unreadable=skip_unreadable)
    embeddings = embed_folder(found, backbone, checkpoint, image_size)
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
    photos: "PhotoSet", backbone: str | None, checkpoint: Path | None, image_size: int | None
) -> "Embeddings":
    from rich.progress import Progress

    from rovebench.workflows.embed import embed_photo_set

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        bar = progress.add_task("Embedding", total=len(photos.photos))
        return embed_photo_set(
            photos,
            backbone=backbone,
            checkpoint=checkpoint,
            image_size=image_size,
            on_progress=lambda done: progress.update(bar, completed=done),
        )
