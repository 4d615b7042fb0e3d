"""Where the commands write: results to standard output, all else to standard error."""

import json
from collections.abc import Mapping
from typing import Annotated

import typer
from rich.console import Console

# Taxon names and paths may hold brackets or colons, which Rich would read as markup.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
