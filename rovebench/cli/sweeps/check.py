"""The `rovebench loss` group of commands."""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Annotated

import typer

from rovebench.cli.output import JsonFlag, print_json, stdout

loss = typer.Typer(no_args_is_help=True, help="Try a loss of your own.")

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


@loss.command()
def check(
    name: Annotated[str, typer.Argument(help="FILE.py:CLASS, or any other name for --loss.")],
    as_json: JsonFlag = False,
) -> None:
    """Say within a minute whether a loss runs, has finite gradients and learns a toy problem.

    The exit code is 1 if a check fails.

    Example: rovebench loss check my_loss.py:MyLoss
    """
    from rovebench.methods.losses import find_loss
    from rovebench.methods.losses.check import check_loss

    source = find_loss(name)
    with redirect_stdout(sys.stderr):  # what the loss prints is no part of the result
        findings = check_loss(source)
    passed = all(finding.verdict != "failed" for finding in findings)
    if as_json:
        checks = [asdict(finding) for finding in findings]
        print_json({"loss": source.name, "passed": passed, "checks": checks})
    else:
        for finding in findings:
            stdout.print(f"{finding.verdict:8}", style=_STYLES[finding.verdict], end="")
            stdout.print(f"{finding.check:24}{finding.detail}", soft_wrap=True)
    if findings[-1].check == "speed":
        # The loss is still running, and torch aborts if Python shuts down under it.
        sys.stdout.flush()
        os._exit(1)
    if not passed:
        raise typer.Exit(1)
