"""Where the commands write: results to standard output, all else to standard error.

Names come from users' files and from servers, so no control character in a text is passed on: a
terminal would obey it. The linter keeps a bare `print` out of the commands.
"""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TextIO

import typer
from rich.console import Console
from rich.segment import Segment
from rich.text import Text

# All but tabs and line ends. Surrogates stand for the bytes of a file name that are not UTF-8.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]|\r(?!\n)")
_COLOUR = re.compile("\x1b\\[[0-9;]*m")


def visible(text: str) -> str:
    """Spell out control characters, as in `\\x1b`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class TextConsole(Console):
    """Shows text as it is. Rich would read brackets and colons in a name as markup."""

    def __init__(self, **options: Any) -> None:
        options.update(markup=False, emoji=False, highlight=False)
        super().__init__(**options)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(visible(text), **options)  # before a table measures its cells

    def render(self, *arguments: Any, **options: Any) -> Iterable[Segment]:
        for part in super().render(*arguments, **options):
            yield part if part.control else part._replace(text=visible(part.text))


stdout = TextConsole()
stderr = TextConsole(stderr=True)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
FoldFlag = Annotated[
    int | None,
    typer.Option(min=0, help="Under standard-2: the fold that is tested, counted from 0."),
]
FoldsFlag = Annotated[
    int | None, typer.Option(min=2, help="Under standard-2: the number of folds. Default 3.")
]
WhereFlag = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="Use only these photos, as in sex=male. Repeat it for more columns or values.",
        show_default=False,
    ),
]
ByFlag = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Make a tip of each species and value, as of sex."),
]
MissingFlag = Annotated[
    list[str] | None,
    typer.Option(metavar="MARK", help="What a matrix has for a missing value, such as -999."),
]


def typed_command() -> tuple[str, ...]:
    return ("rovebench", *sys.argv[1:])


def print_text(text: object, *, end: str = "\n", file: TextIO | None = None) -> None:
    """Print without wrapping or colours, for what may be copied or piped."""
    print(visible(str(text)), end=end, file=file or sys.stdout, flush=True)


def print_log(text: str, *, file: TextIO | None = None) -> None:
    """Print a piece of another program's log, without its colours."""
    print_text(_COLOUR.sub("", text), end="", file=file)


def print_json(result: Mapping[str, object]) -> None:
    print_text(json.dumps(result, indent=2, allow_nan=False))
