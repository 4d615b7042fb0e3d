"""`rovebench signal`: how far looks follow a known tree, and which species have converged."""

from pathlib import Path
from typing import Annotated

import typer

from rovebench.cli.analysis.embed import (
    BackboneFlag,
    CheckpointFlag,
    ImageSizeFlag,
    MethodFlag,
    SetFlag,
    SkipFlag,
    methods_aside,
)
from rovebench.cli.analysis.tree import InputsArgument
from rovebench.cli.output import (
    ByFlag,
    JsonFlag,
    MissingFlag,
    WhereFlag,
    print_json,
    print_text,
    typed_command,
)

_MOST_PAIRS = 10


def tree_signal(
    sources: InputsArgument,
    tree: Annotated[Path, typer.Option(help="The species' tree, best a dated one.")],
    out: Annotated[Path, typer.Option(help="Folder for the tables and the report.")],
    where: WhereFlag = None,
    by: ByFlag = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same shuffles.")] = 0,
    missing: MissingFlag = None,
    method: MethodFlag = None,
    changes: SetFlag = None,
    backbone: BackboneFlag = None,
    checkpoint: CheckpointFlag = None,
    image_size: ImageSizeFlag = None,
    skip_unreadable: SkipFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure how far looks follow a known tree, and find the species that have converged.

    Example: rovebench signal photos --tree dated.nwk --out runs/signal
    """
    from rovebench.cli.analysis.tree_progress import step_progress
    from rovebench.data.rows import parse_where
    from rovebench.workflows.embed import ModelFlags
    from rovebench.workflows.signal import SignalRequest, run_signal

    request = SignalRequest(
        *(sources[0], tree, out, seed, typed_command()),
        further_sources=sources[1:],
        model=ModelFlags(backbone, checkpoint, image_size, method, changes),
        skip_unreadable=skip_unreadable,
        missing=missing or (),
        where=parse_where(where or ()),
        by=by,
    )
    with methods_aside(), step_progress() as on_progress:
        found, summary = run_signal(request, on_progress=on_progress)
    if as_json:
        print_json(summary)
        return
    print_text(found.verdict())
    if found.pairs_tested:
        print_text(f"Convergent pairs: {len(found.pairs):,} of {found.pairs_tested:,}.")
    for pair in found.pairs[:_MOST_PAIRS]:
        print_text(f"  {pair.species_a} and {pair.species_b} (p = {pair.p_value:.2g})")
    print_text(f"Open {out / 'report.html'}")
