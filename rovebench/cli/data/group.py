"""The `rovebench data` group of commands."""

import typer

from rovebench.cli.data.check import check
from rovebench.cli.data.crop import crop
from rovebench.cli.data.fetch import fetch
from rovebench.cli.data.orient import orient
from rovebench.cli.data.segment import segment
from rovebench.cli.data.simulate import simulate
from rovebench.cli.data.stats import stats

data = typer.Typer(
    no_args_is_help=True, help="Check, describe, fetch, simulate or prepare a dataset."
)
for command in (check, stats, fetch, simulate, crop, segment, orient):
    data.command()(command)
