"""The commands `rovebench loss check` and `rovebench method check`."""

import os
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.analysis.embed import SetFlag, methods_aside
from rovebench.cli.output import JsonFlag, print_json, stdout

if TYPE_CHECKING:
    from rovebench.methods.findings import Finding

loss = typer.Typer(no_args_is_help=True, help="Try a loss of your own.")
method = typer.Typer(no_args_is_help=True, help="Try a method of your own.")

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


@loss.command()
def check(
    name: Annotated[str, typer.Argument(help="FILE.py:CLASS, or any other name for --loss.")],
    changes: SetFlag = None,
    miner: Annotated[str | None, typer.Option(help="One of pytorch-metric-learning.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say within a minute whether a loss runs, has finite gradients and learns a toy problem.

    The exit code is 1 if a check fails.

    Example: rovebench loss check my_loss.py:MyLoss
    """
    from rovebench.workflows.method_check import check_loss

    with methods_aside():
        found, findings = check_loss(
            name, [*(changes or ()), *([f"miner={miner}"] if miner else ())]
        )
    _report({"loss": found}, findings, as_json)


@method.command("check")
def check_method(
    name: Annotated[str, typer.Argument(help="FILE.py:CLASS, or the name of an entry point.")],
    changes: SetFlag = None,
    backbone: Annotated[str | None, typer.Option(help="In place of the class's own.")] = None,
    image_size: Annotated[int, typer.Option(min=16, max=2048, help="Of the made-up photos.")] = 56,
    as_json: JsonFlag = False,
) -> None:
    """Say within a minute whether a method fits, embeds each photo alone, saves and repeats.

    The exit code is 1 if a check fails.

    Example: rovebench method check my_method.py:MyMethod
    """
    from rovebench.workflows.embed import ModelFlags
    from rovebench.workflows.method_check import check_own_method

    with methods_aside():
        found, findings = check_own_method(ModelFlags(backbone, None, image_size, name, changes))
    _report({"method": found}, findings, as_json)


def _report(subject: dict[str, str], findings: "list[Finding]", as_json: bool) -> None:
    passed = all(finding.verdict != "failed" for finding in findings)
    if as_json:
        checks = [asdict(finding) for finding in findings]
        print_json({**subject, "passed": passed, "checks": checks})
    else:
        for finding in findings:
            stdout.print(f"{finding.verdict:8}", style=_STYLES[finding.verdict], end="")
            stdout.print(f"{finding.check:24}{finding.detail}", soft_wrap=True)
    if findings[-1].check == "speed":
        # The code is still running, and torch aborts if Python shuts down under it.
        sys.stdout.flush()
        os._exit(1)
    if not passed:
        raise typer.Exit(1)
