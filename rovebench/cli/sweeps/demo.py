"""`rovebench demo`"""

from pathlib import Path
from typing import Annotated

import typer

from rovebench.cli.output import JsonFlag, stderr
from rovebench.cli.sweeps.run import run_and_show


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("runs/demo"),
    as_json: JsonFlag = False,
) -> None:
    """Run a small benchmark on simulated specimens, in a few minutes on a laptop.

    Example: rovebench demo --out runs/demo
    """
    from rovebench.data.simulation.evolution import simulate_dataset
    from rovebench.folders import alone_in
    from rovebench.workflows.sweep.config import SweepConfig

    data = out / "simulated_beetles"
    config = SweepConfig(
        data=(str(data),),
        out=str(out),
        loss=("multisimilarity", "proxynca"),
        seeds=2,
        backbone=("resnet18",),
        image_size=(56,),
        batch_size=(24,),
        learning_rate=(3e-4,),
        epochs=9,
    )
    with alone_in(out):  # or a second demo would redraw the photos under the first
        stderr.print(
            f"Drawing simulated specimens, evolved along a known tree, in {data}", soft_wrap=True
        )
        simulate_dataset(data, species=40, photos_per_species=8, image_size=96)
        run_and_show(config, as_json=as_json)
