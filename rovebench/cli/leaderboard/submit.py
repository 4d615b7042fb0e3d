"""`rovebench submit`"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rovebench.cli.leaderboard.shared import (
    DEFAULT_URL,
    UrlFlag,
    WaitFlag,
    connect,
    exit_if_failed,
    print_entry,
    scored,
)
from rovebench.cli.output import JsonFlag, print_json
from rovebench.errors import InputError, listing

if TYPE_CHECKING:
    from rovebench.storage import Storage
    from rovebench_leaderboard.views import Benchmark

logger = logging.getLogger(__name__)

_Draft = tuple[dict[str, Any], dict[str, "Storage"]]  # what is known of an entry, and its files


def _flag(text: str) -> Any:
    return typer.Option(help=text, show_default=False)


def submit(
    sources: Annotated[
        list[str],
        typer.Argument(help="A sweep's folder, or one .npz file a seed.", show_default=False),
    ],
    benchmark: Annotated[str | None, _flag("Default: the only one that fits.")] = None,
    method: Annotated[str | None, _flag("The method's name. A sweep's default: its loss.")] = None,
    backbone: Annotated[str | None, _flag("Its network. A sweep knows its own.")] = None,
    pretraining: Annotated[str | None, _flag("The data behind its weights, or 'none'.")] = None,
    code_url: Annotated[str, _flag("Where its code is, for an operator to verify it.")] = "",
    description: Annotated[str, _flag("A sentence or two.")] = "",
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="It has no seeds, so one file is ranked.")
    ] = False,
    loss: Annotated[
        str | None, _flag("One of a sweep's losses. Default: an entry for each.")
    ] = None,
    wait: WaitFlag = True,
    url: UrlFlag = DEFAULT_URL,
    as_json: JsonFlag = False,
) -> None:
    """Send test embeddings to a leaderboard, which scores and ranks them.

    The token is read from ROVEBENCH_TOKEN. The same command a second time adds no second entry.

    Example: rovebench submit runs/first --loss triplet --code-url https://example.org/code
    """
    from rovebench_leaderboard.forms import Submission, filled

    of_sweep = len(sources) == 1 and not sources[0].lower().endswith(".npz")
    drafts = _of_sweep(sources[0], loss) if of_sweep else [_of_files(sources, loss)]
    if method and len(drafts) > 1:
        losses = listing(known["method"] for known, _ in drafts)
        raise InputError(f"--method names one entry, but the sweep has {losses}. Give --loss too.")
    typed = {"method": method, "backbone": backbone, "pretraining": pretraining}
    given = {"code_url": code_url, "description": description, "deterministic": deterministic}
    submissions = []
    for known, _ in drafts:
        named = {name: value or known.get(name) for name, value in typed.items()}
        if missing := [f"--{name}" for name, value in named.items() if not value]:
            raise InputError(f"The entry needs {listing(missing)}. See --help.")
        submissions.append(filled(Submission, known | given | named))

    with connect(url, writing=True) as client:
        name = benchmark or _only_benchmark(client.benchmarks(), drafts[0][0])
        entries = [
            client.submit(name, submission, {seed: file.read() for seed, file in files.items()})
            for submission, (_, files) in zip(submissions, drafts, strict=True)
        ]
        if not code_url:
            logger.warning("With no --code-url, an operator cannot read and verify the method.")
        entries = scored(client, entries, wait)
    if as_json:
        print_json({"entries": [entry.model_dump(mode="json") for entry in entries]})
    else:
        for entry in entries:
            print_entry(client, entry)
    exit_if_failed(entries)


def _of_sweep(location: str, loss: str | None) -> list[_Draft]:
    from rovebench_leaderboard.sweeps import Sweep, pretraining_of

    if Path(location).is_file() and Path(location).name != "results.json":
        raise InputError(f"{location} is neither an .npz file nor a sweep's folder. Give either.")
    sweep = Sweep(location)
    origin = {"protocol": sweep.protocol, "fingerprint": sweep.fingerprint, "mlflow": sweep.mlflow}
    drafts: list[_Draft] = []
    for found in sweep.methods(loss):
        known = {
            "method": found.loss,
            "backbone": found.settings.get("backbone"),
            "pretraining": pretraining_of(found.settings.get("weights", "")),
            "settings": found.settings,
        }
        drafts.append((origin | known, found.files))
    return drafts


def _of_files(sources: list[str], loss: str | None) -> _Draft:
    from rovebench.storage import Storage

    if loss:
        raise InputError("--loss chooses among a sweep's losses. Leave it out for .npz files.")
    files = [Storage(source) for source in sources]
    for source, file in zip(sources, files, strict=True):
        if not file.exists() or Path(source).is_dir():
            raise InputError(f"There is no file {source}. Give .npz files, or one sweep's folder.")
    paths = [Path(str(file)).parts for file in files]
    if twice := [source for n, source in enumerate(sources) if paths[n] in paths[:n]]:
        raise InputError(f"{listing(twice)} is given as two seeds. Give each seed's own file.")
    # The names are published, so they hold no more of a path than tells the files apart.
    depth = 1
    while len({path[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {}, {"/".join(path[-depth:]): file for path, file in zip(paths, files, strict=True)}


def _only_benchmark(benchmarks: "list[Benchmark]", known: dict[str, Any]) -> str:
    fitting = [
        benchmark.name
        for benchmark in benchmarks
        if known.get("fingerprint", benchmark.fingerprint) == benchmark.fingerprint
        and known.get("protocol", benchmark.protocol) == benchmark.protocol
    ]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise InputError(f"Give --benchmark: one of {listing(fitting)}.")
    if not benchmarks:
        raise InputError("The leaderboard has no benchmark yet. Its operator must register one.")
    others = listing(f"{b.name} ({b.protocol}, {b.fingerprint[:12]})" for b in benchmarks)
    raise InputError(
        f"No benchmark has the sweep's protocol, {known['protocol']}, and its fingerprint, "
        f"{known['fingerprint'][:12]}. There are {others}. Run the sweep on the same photos and "
        "tree, with the same --protocol and --split-seed."
    )
