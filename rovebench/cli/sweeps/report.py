"""`rovebench report`"""

from pathlib import Path
from typing import Annotated

import typer

from rovebench.cli.output import JsonFlag, print_json, stderr, stdout


def report(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...", help="Folders of sweeps or studies, or their results.json."
        ),
    ],
    versus: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="Compare with this. Default: the untrained backbone."),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The folder for report.html, .csv, .tex and .json.")
    ] = Path("runs/report"),
    as_json: JsonFlag = False,
) -> None:
    """Join results into one table, and test each method's difference from one of them.

    Example: rovebench report runs/study runs/mine --versus dinov2-parts
    """
    from rovebench.report.study import files
    from rovebench.report.study.joining import join
    from rovebench.report.study.table import Study
    from rovebench.report.study.terminal import print_study
    from rovebench.tracking.results import read_results

    study = Study(join({run: read_results(run) for run in runs}), versus)
    files.write_report(study, out)
    if as_json:
        print_json(files.as_json(study))
    else:
        print_study(study, stdout)
    stderr.print(f"Report: {out / 'report.html'}, and .csv, .tex and .json", soft_wrap=True)
