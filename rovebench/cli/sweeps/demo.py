"""`rovebench demo`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.output import JsonFlag, stderr, stdout
from rovebench.cli.sweeps.run import run_and_show

if TYPE_CHECKING:
    from rovebench.workflows.sweep.config import SweepConfig

_DATA = "simulated_beetles"
_NEXT = (
    "Now try real photos: rovebench run --data moths --protocol standard-2 "
    "--method resnet18,dinov2-parts --out runs/moths"
)


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("runs/demo"),
    as_json: JsonFlag = False,
) -> None:
    """Run a small study on simulated specimens, in a few minutes on a laptop.

    Example: rovebench demo --out runs/demo
    """
    from rovebench.data.simulation.beetles import ON_COLOURED_CARDS
    from rovebench.data.simulation.evolution import simulate_dataset
    from rovebench.folders import alone_in

    out = _place(out)
    data = out / _DATA
    with alone_in(out):  # or a second demo would redraw the photos under the first
        stderr.print(
            f"Drawing simulated beetles, evolved along a known tree, in {data}\n"
            "Their cards' colours say nothing of descent. Which method learns to ignore them?",
            soft_wrap=True,
        )
        simulate_dataset(
            data, species=160, photos_per_species=8, image_size=96, mounting=ON_COLOURED_CARDS
        )
        run_and_show(_study(data, out), as_json=as_json)
    (stderr if as_json else stdout).print(_NEXT, soft_wrap=True)


def _place(out: Path) -> Path:
    from rovebench.storage import Storage
    from rovebench.tracking.sweep_folder import SweepState

    earlier = SweepState.load(Storage(str(out / "sweep.json")))
    if earlier and earlier.identity.get("protocol") == "standard-1" and (out / _DATA).is_dir():
        stderr.print(f"{out} holds an earlier release's demo, which is kept.", soft_wrap=True)
        return out / "study"
    return out


def _study(data: Path, out: Path) -> "SweepConfig":
    from rovebench.methods.frozen import thumbnail
    from rovebench.workflows.sweep.config import SweepConfig

    pixels = f"{thumbnail.__file__}:Thumbnail"
    return SweepConfig.model_validate(
        {"data": str(data), "out": str(out), "protocol": "standard-2", "folds": 8, "seeds": 1}
        | {"method": [pixels, f"{pixels}-whitened"], "loss": ["multisimilarity"]}
        | {"backbone": "resnet18", "image_size": 96, "trained_stages": 0, "augment": False}
        | {"epochs": 10, "batch_size": 64, "learning_rate": 3e-3}
    )
