"""The `rovebench data` group of commands."""

import typer

from rovebench.cli.data_check import check
from rovebench.cli.data_simulate import simulate

data = typer.Typer(no_args_is_help=True, help="Check or simulate a dataset.")
data.command()(check)
data.command()(simulate)
