"""What `submit` and the `leaderboard` commands share: the connection, and showing an entry."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rovebench.cli.output import stderr, stdout
from rovebench.errors import InputError

if TYPE_CHECKING:
    from rovebench.data.dataset import Dataset
    from rovebench_leaderboard.client import LeaderboardClient
    from rovebench_leaderboard.views import Entry, Estimate, Row

UrlFlag = Annotated[
    str, typer.Option(envvar="ROVEBENCH_LEADERBOARD_URL", help="The leaderboard's address.")
]
WaitFlag = Annotated[bool, typer.Option(help="Wait for the server's scores.")]
BenchmarkName = Annotated[str, typer.Argument(help="The benchmark's name.")]
EntryId = Annotated[int, typer.Argument(help="The entry's number.", min=1)]
VerifiedFlag = Annotated[bool, typer.Option("--verified", help="Rank verified entries alone.")]
DEFAULT_URL = "http://127.0.0.1:8000"


def flag(text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **options)


def connect(url: str, *, writing: bool = False) -> "LeaderboardClient":
    """The token has no flag, which other users of the machine could see."""
    from rovebench_leaderboard.client import LeaderboardClient

    token = os.environ.get("ROVEBENCH_TOKEN", "").strip()
    if writing and not token:
        raise InputError(
            "This needs a token. Set ROVEBENCH_TOKEN to the one the operator gave you."
        )
    client = LeaderboardClient(url, token)
    client.request("GET", "/healthz", patience=0)  # a wrong address is not worth waiting for
    return client


def dataset_at(place: str, protocol: str, *, split_seed: int, skip_unreadable: bool) -> "Dataset":
    from rovebench.data.opening import read_dataset
    from rovebench.protocols import protocol_named
    from rovebench.storage import local_copy

    return read_dataset(
        local_copy(place),
        split_seed=split_seed,
        skip_unreadable=skip_unreadable,
        protocol=protocol_named(protocol),
    )


def folds_at(
    data: str, protocol: str, folds: int | None, split_seed: int, *, skip_unreadable: bool
) -> list["Dataset"]:
    """Read and name the datasets as a study does."""
    from rovebench.workflows.sweep.config_file import read_config
    from rovebench.workflows.sweep.parts import read_parts

    flags = {"data": data, "protocol": protocol, "folds": folds, "split_seed": split_seed}
    config = read_config(None, flags | {"skip_unreadable": skip_unreadable, "out": "."})
    return [part.dataset for part in read_parts(config)]


def scored(client: "LeaderboardClient", entries: Sequence["Entry"], wait: bool) -> list["Entry"]:
    if wait and any(entry.status == "scoring" for entry in entries):
        numbers = ", ".join(str(entry.id) for entry in entries)
        stderr.print(f"The server is scoring entry {numbers}. Ctrl-C stops only the waiting.")
        for entry in entries:
            client.wait(entry.id)
    return [client.entry(entry.id) for entry in entries]  # one's scores may move another's rank


def with_interval(estimate: "Estimate | None") -> str:
    if estimate is None:
        return ""
    interval = "" if estimate.low is None else f" [{estimate.low:.3f}, {estimate.high:.3f}]"
    return f"{estimate.mean:.3f}{interval}"


def why_unranked(row: "Row") -> str:
    return " ".join(filter(None, (row.unranked, row.remedy)))


def print_entry(client: "LeaderboardClient", entry: "Entry") -> None:
    standing = f"rank {entry.rank}{', tied' if entry.tied else ''}." if entry.rank else "unranked."
    kind = "control" if entry.control else "verified" if entry.verified else "self-reported"
    lines = [f"Entry {entry.id}, {entry.method}, on {entry.benchmark.name}: {kind}, {standing}"]
    if entry.unranked:
        lines.append(f"  {why_unranked(entry)}")
    for name, estimate in entry.scores.items():
        error = "" if estimate.error is None else f", Monte Carlo error {estimate.error:.4f}"
        lines.append(f"  {name:15} {with_interval(estimate)}{error}")
    if each := ", ".join(f"{mean:.3f} on {name}" for name, mean in entry.datasets.items()):
        lines.append(f"  {entry.benchmark.headline} is {each}.")
    if before := (entry.self_reported or {}).get(entry.benchmark.headline):
        lines.append(f"  It had self-reported {entry.benchmark.headline} {with_interval(before)}.")
    stdout.print("\n".join([*lines, f"  {client.url}/entries/{entry.id}/"]), soft_wrap=True)


def exit_if_failed(entries: Sequence["Entry"]) -> None:
    if any(entry.status == "failed" for entry in entries):
        raise typer.Exit(1)
