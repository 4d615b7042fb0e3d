"""`rovebench leaderboard register`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rovebench.cli.analysis.embed import SkipFlag
from rovebench.cli.leaderboard.shared import (
    DEFAULT_URL,
    UrlFlag,
    WaitFlag,
    connect,
    dataset_at,
    exit_if_failed,
    print_entry,
    scored,
)
from rovebench.cli.output import JsonFlag, print_json, stderr, stdout
from rovebench.methods.settings import Recipe
from rovebench.protocols import STANDARD_1, protocol_named


def register(
    name: Annotated[str, typer.Argument(help="Lower-case letters, digits and . _ -")],
    data: Annotated[str, typer.Option(help="The dataset, with its reference tree.")],
    protocol: Annotated[str, typer.Option(help="standard-1 or paper-2022.")] = STANDARD_1.name,
    split_seed: Annotated[int, typer.Option(min=0, help="Picks the held-out clades.")] = 0,
    description: Annotated[str, typer.Option(help="A sentence or two.", show_default=False)] = "",
    backbone: Annotated[str, typer.Option(help="For the untrained control.")] = Recipe.backbone,
    image_size: Annotated[
        int, typer.Option(min=16, max=2048, help="For the untrained control.")
    ] = Recipe.image_size,
    resamples: Annotated[int, typer.Option(help="Of the specimens, for each entry.")] = 50,
    tree_moves: Annotated[
        int | None, typer.Option(help="Moves for each tree. Default: until the chains agree.")
    ] = None,
    skip_unreadable: SkipFlag = False,
    wait: WaitFlag = True,
    url: UrlFlag = DEFAULT_URL,
    as_json: JsonFlag = False,
) -> None:
    """Add a benchmark and its controls. The photos stay on this machine.

    The same command with another --backbone or --image-size adds a further control.

    Example: rovebench leaderboard register moths --data photos --backbone resnet18
    """
    from rovebench.embeddings import write_embeddings
    from rovebench.methods.networks.backbones import fetch_backbone
    from rovebench.workflows.embed import ModelFlags, embed_split
    from rovebench_leaderboard.forms import Training, definition_for, filled
    from rovebench_leaderboard.sweeps import pretraining_of

    with connect(url, writing=True) as client:
        client.tokens()  # any other token than the operator's is refused before the long part
        dataset = dataset_at(data, protocol, split_seed=split_seed, skip_unreadable=skip_unreadable)
        choices = {"description": description, "resamples": resamples, "tree_moves": tree_moves}
        definition = definition_for(
            dataset, name=name.lower(), protocol=protocol, split_seed=split_seed, **choices
        )
        fetched = fetch_backbone(backbone, image_size=image_size)
        benchmark = client.register(definition)

        network = fetched.architecture.name
        settings = {"backbone": network, "weights": fetched.origin, "image_size": str(image_size)}
        known = [client.entry(row.id) for row in client.ranking(name).controls if row.id]
        controls = [c for c in known if c.settings == settings and c.status != "failed"]
        if not controls:
            training = {"backbone": network, "deterministic": True, "settings": settings}
            training["pretraining"] = pretraining_of(fetched.origin) or "unknown"
            stderr.print(f"Embedding {benchmark.photos:,} test photos with the untrained backbone.")
            model, rules = ModelFlags(backbone, None, image_size), protocol_named(protocol)
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "test.npz")
                write_embeddings(embed_split(dataset, "test", model, protocol=rules), file)
                files = {"untrained": file.read_bytes()}
            controls = [client.add_control(name, filled(Training, training), files)]
        (control,) = scored(client, controls[:1], wait)
    if as_json:
        found = {"benchmark": benchmark, "control": control}
        print_json({key: value.model_dump(mode="json") for key, value in found.items()})
    else:
        stdout.print(
            f"{benchmark.name}: {benchmark.photos:,} test photos of {benchmark.species} species, "
            f"{benchmark.protocol}. {client.url}/benchmarks/{benchmark.name}/",
            soft_wrap=True,
        )
        print_entry(client, control)
    exit_if_failed([control])
