"""`rovebench data fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from rovebench.cli.output import JsonFlag, print_json, stderr, stdout


def fetch(
    name: Annotated[str, typer.Argument(help="rove-tree-11, cub200 or cars196.")],
    sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="PATH",
            help="An archive, folder or file that you already have. Repeat it for several.",
            show_default=False,
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Download or unpack one of the paper's datasets, so that its name works as a dataset.

    Example: rovebench data fetch cars196 --from car_ims.tgz --from cars_annos.mat
    """
    from rovebench.data.catalogue import published_named
    from rovebench.data.published.installation import install
    from rovebench.data.reading.survey import survey_dataset

    published = published_named(name)
    folder = install(name, sources or (), again=True)
    with stderr.status("Opening every photo"):
        survey = survey_dataset(folder)
    survey.problems.log_and_raise()
    images = len(survey.photos.photos) if survey.photos else 0
    species = len(survey.photos.species) if survey.photos else 0
    if as_json:
        counts = {"images": images, "species": species, "problems": survey.problems.warnings}
        print_json({"name": published.name, "folder": str(folder), **counts})
    else:
        stdout.print(
            f"{published.name}: {images:,} photos of {species} classes, in {folder}\n"
            f"Credit: {published.credit}.",
            soft_wrap=True,
        )
