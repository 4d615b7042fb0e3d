"""`rovebench leaderboard token`"""

from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.leaderboard.shared import DEFAULT_URL, UrlFlag, connect
from rovebench.cli.output import JsonFlag, print_json, print_text, stderr, stdout

if TYPE_CHECKING:
    from rovebench_leaderboard.forms import Token

token = typer.Typer(no_args_is_help=True, help="Give out and revoke submitters' tokens.")


@token.command()
def create(
    submitter: Annotated[str, typer.Argument(help="The name that their entries show.")],
    url: UrlFlag = DEFAULT_URL,
    as_json: JsonFlag = False,
) -> None:
    """Print a new token. It cannot be shown again.

    Example: rovebench leaderboard token create "Moth lab"
    """
    with connect(url, writing=True) as client:
        made = client.create_token(submitter)
    stderr.print(f"{_described(made)} Only its hash is kept, so pass it on now.", soft_wrap=True)
    return print_json(made.model_dump(mode="json")) if as_json else print_text(made.secret)


@token.command("list")
def list_tokens(url: UrlFlag = DEFAULT_URL, as_json: JsonFlag = False) -> None:
    """List the tokens that were given out.

    Example: rovebench leaderboard token list
    """
    with connect(url, writing=True) as client:
        found = client.tokens()
    if as_json:
        return print_json({"tokens": [each.model_dump(mode="json") for each in found]})
    return stdout.print("\n".join(map(_described, found)) or "There is no token.", soft_wrap=True)


@token.command()
def revoke(
    number: Annotated[int, typer.Argument(help="The token's number, as listed.", min=1)],
    url: UrlFlag = DEFAULT_URL,
    as_json: JsonFlag = False,
) -> None:
    """End a token's use at once. Its submitter's entries stay.

    Example: rovebench leaderboard token revoke 3
    """
    with connect(url, writing=True) as client:
        ended = client.revoke_token(number)
    if as_json:
        return print_json(ended.model_dump(mode="json"))
    return stdout.print(_described(ended), soft_wrap=True)


def _described(found: "Token") -> str:
    revoked = f", revoked {found.revoked:%Y-%m-%d}" if found.revoked else ""
    return f"Token {found.id} of {found.submitter}: made {found.created:%Y-%m-%d}{revoked}."
