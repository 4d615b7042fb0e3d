"""`rovebench up`"""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.output import JsonFlag, print_json, print_text, stderr

if TYPE_CHECKING:
    from rovebench_service.local.servers import Platform


def up(
    folder: Annotated[
        Path | None,
        typer.Option(help="For tokens, logs and data.", show_default="~/.local/share/rovebench"),
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65532, help="The leaderboard's port; the rest follow it. 0: any free ones."
        ),
    ] = 8000,
    as_json: JsonFlag = False,
) -> None:
    """Serve the leaderboard, phylogeny, evaluation and MLflow on this machine, until Ctrl-C.

    The data is in SQLite and local files, unless ROVEBENCH_DATABASE_URL names a PostgreSQL
    database or ROVEBENCH_STORAGE an S3 bucket.

    Example: rovebench up --folder platform --port 9000
    """
    from rovebench_service.local.folder import default_folder
    from rovebench_service.local.servers import running_platform

    folder = (folder or default_folder()).expanduser().absolute()
    stderr.print(f"Starting, with logs in {folder / 'logs'}", soft_wrap=True)
    with _until_signal(), running_platform(folder, port) as platform:
        if as_json:
            print_json(_summary(platform))
        else:
            print_text(_greeting(platform))
        sys.stdout.flush()
        platform.watch()
    stderr.print("Stopped. The same command starts it again, with its data.")


@contextmanager
def _until_signal() -> Iterator[None]:
    """Leave the block at Ctrl-C or SIGTERM, also in a background job, which ignores the first."""
    stops = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(stop, signal.default_int_handler) for stop in stops]
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for stop, handler in zip(stops, before, strict=True):
            signal.signal(stop, handler)


def _summary(platform: "Platform") -> dict[str, object]:
    return {
        "addresses": platform.addresses,
        "variables": platform.variables,
        "variables_file": str(platform.variables_file),
        "database": platform.stores.database,
        "storage": str(platform.stores.storage),
    }


def _greeting(platform: "Platform") -> str:
    from rovebench_service.local.servers import OPERATOR_FILE

    addresses, variables = platform.addresses, platform.variables
    operator = shlex.quote(str(platform.variables_file.with_name(OPERATOR_FILE)))
    return f"""
Leaderboard  {addresses["leaderboard"]}
Phylogeny    {addresses["phylogeny"]}/docs
Evaluation   {addresses["evaluation"]}/docs
MLflow       {addresses["mlflow"]}
Tables       {platform.stores.database}
Files        {platform.stores.storage}

For `rovebench run`, `submit` and `leaderboard` to use these, run in another terminal:

  source {shlex.quote(str(platform.variables_file))}
  export ROVEBENCH_TOKEN=$(source {operator}; rovebench leaderboard token create NAME)

The second line makes a submitter's token. `leaderboard register` too needs {OPERATOR_FILE}.
`echo $MLFLOW_TRACKING_PASSWORD` shows the password of MLflow's user \
{variables["MLFLOW_TRACKING_USERNAME"]}.
Ctrl-C stops everything."""
