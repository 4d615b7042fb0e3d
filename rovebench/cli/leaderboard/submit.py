"""`rovebench submit`"""

import logging
from typing import Annotated

import typer

from rovebench.cli.leaderboard.shared import (
    DEFAULT_URL,
    UrlFlag,
    WaitFlag,
    connect,
    exit_if_failed,
    flag,
    print_entry,
    scored,
)
from rovebench.cli.output import JsonFlag, print_json
from rovebench.files import naming

logger = logging.getLogger(__name__)


def submit(
    sources: Annotated[
        list[str],
        typer.Argument(
            help="A sweep's or study's folder, or one .npz file a seed and fold.",
            show_default=False,
        ),
    ],
    benchmark: Annotated[str | None, flag("Default: the only one that fits.")] = None,
    method: Annotated[str | None, flag("One of a sweep's methods, or the entry's name.")] = None,
    backbone: Annotated[str | None, flag("Its network. A sweep knows its own.")] = None,
    pretraining: Annotated[str | None, flag("The data behind its weights, or 'none'.")] = None,
    code_url: Annotated[str, flag("Where its code is, for an operator to verify it.")] = "",
    description: Annotated[str, flag("A sentence or two.")] = "",
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="It has no seeds, so one file is ranked.")
    ] = False,
    loss: Annotated[
        str | None,
        flag("One of a sweep's methods, for --method to rename. Default: an entry for each."),
    ] = None,
    wait: WaitFlag = True,
    url: UrlFlag = DEFAULT_URL,
    as_json: JsonFlag = False,
) -> None:
    """Send test embeddings to a leaderboard, which scores and ranks them.

    Of a file that `embed` wrote, the benchmark's test photos are sent. The token is read from
    ROVEBENCH_TOKEN. The same command a second time adds no second entry.

    Example: rovebench submit runs/first --method triplet --code-url https://example.org/code
    """
    from rovebench_leaderboard.drafts import drafts_of, only_benchmark, submissions_of, uploads_of
    from rovebench_leaderboard.forms import check_origin

    drafts = drafts_of(sources, loss=loss, method=method)
    typed = {"backbone": backbone, "pretraining": pretraining}
    typed |= {"code_url": code_url, "description": description}
    submissions = submissions_of(drafts, typed, deterministic=deterministic)
    with connect(url, writing=True) as client:
        name = benchmark or only_benchmark(client.benchmarks(), drafts[0])
        definition, entries = client.defining(name), []
        for submission, draft in zip(submissions, drafts, strict=True):
            check_origin(submission, definition)
            files = uploads_of(draft, definition)
            with naming(submission.method):
                entries.append(client.submit(name, submission, files))
        if not code_url:
            logger.warning("With no --code-url, an operator cannot read and verify the method.")
        entries = scored(client, entries, wait)
    if as_json:
        print_json({"entries": [entry.model_dump(mode="json") for entry in entries]})
    else:
        for entry in entries:
            print_entry(client, entry)
    exit_if_failed(entries)
