"""`rovebench leaderboard rerun`"""

import tempfile
from pathlib import Path
from typing import Annotated

from rovebench.cli.leaderboard.shared import (
    DEFAULT_URL,
    EntryId,
    UrlFlag,
    WaitFlag,
    connect,
    dataset_at,
    exit_if_failed,
    flag,
    print_entry,
    scored,
)
from rovebench.cli.output import JsonFlag, print_json, stderr
from rovebench.errors import InputError
from rovebench.protocols import protocol_named


def rerun(
    number: EntryId,
    data: Annotated[str, flag("The benchmark's dataset.")],
    loss: Annotated[str | None, flag("The loss that you have read, as `run` takes it.")] = None,
    method: Annotated[str | None, flag("The method that you have read, likewise.")] = None,
    backbone: Annotated[str | None, flag("Default: the entry's, if its maker is known.")] = None,
    changes: Annotated[
        list[str] | None,
        flag("A setting in place of the entry's.", "--set", metavar="NAME=VALUE"),
    ] = None,
    command: Annotated[str | None, flag("Other code, as a shell command: see the docs.")] = None,
    seeds: Annotated[int | None, flag("Default: the entry's, or 3.", min=3, max=20)] = None,
    out: Annotated[Path | None, flag("Keeps finished seeds. Default reruns/entry-N.")] = None,
    wait: WaitFlag = True,
    url: UrlFlag = DEFAULT_URL,
    as_json: JsonFlag = False,
) -> None:
    """Verify an entry: fit it here, on the training split's labels and tree alone.

    This runs the method's code as you, so read it first. The new scores replace the entry's.

    Example: rovebench leaderboard rerun 7 --data photos --loss my_loss.py:MyLoss
    """
    from rovebench.folders import alone_in
    from rovebench.workflows.rerun.entry import Claim, OperatorFlags, own_command, reserve
    from rovebench.workflows.rerun.running import Benchmark, Command, rerun_seeds
    from rovebench_leaderboard.forms import NO_RERUN, SEEDS_TO_RANK, Rerun, filled
    from rovebench_leaderboard.sweeps import pretraining_of

    if command and (loss or method or changes):
        raise InputError(
            "--command runs other code, so --method, --loss and --set mean nothing. Give one."
        )
    if loss and method:
        raise InputError("An entry is one method. Give --method or --loss.")
    out = out or Path("reruns", f"entry-{number}")
    with (
        alone_in(out),
        connect(url, writing=True) as client,
        tempfile.TemporaryDirectory() as scratch,
    ):
        client.tokens()  # any other token than the operator's is refused before the long part
        entry = client.entry(number)
        if entry.benchmark.parts:
            raise InputError(NO_RERUN.format(entry.benchmark.name))
        definition = client.definition(entry.benchmark.name)
        dataset = dataset_at(
            data, definition.protocol, split_seed=definition.split_seed, skip_unreadable=True
        )
        if dataset.fingerprint != definition.fingerprint:
            raise InputError(
                f"{data} is not the dataset of {definition.name}: its fingerprint is "
                f"{dataset.fingerprint[:12]}, not {definition.fingerprint[:12]}. Give the photos "
                "and tree that were registered."
            )
        benchmark = Benchmark(dataset, protocol_named(definition.protocol), definition.photos)
        settings: dict[str, str] = {}
        if command:
            to_run = Command(command)
        else:
            claim = Claim(entry.id, entry.code_url, entry.settings)
            flags = OperatorFlags(method, loss, backbone, changes or ())
            to_run, settings = own_command(claim, flags, benchmark, Path(scratch))
        described = entry.model_dump(include={"method", "code_url", "description"}) | {
            "backbone": settings.get("backbone", backbone or entry.backbone),
            "pretraining": pretraining_of(settings.get("weights", "")) or entry.pretraining,
            "settings": settings,
        }

        reserve(out, described | {"command": command, "fingerprint": definition.fingerprint})
        count = seeds or max(entry.seeds, SEEDS_TO_RANK)
        files = rerun_seeds(to_run, benchmark, seeds=count, out=out)
        stderr.print(f"The embeddings are in {out}; the same command sends them again.")
        form = filled(Rerun, described | {"deterministic": len(files) == 1})
        sent = client.rerun(number, form, {file.name: file.read_bytes() for file in files})
        (entry,) = scored(client, [sent], wait)
    if as_json:
        print_json(entry.model_dump(mode="json"))
    else:
        print_entry(client, entry)
    exit_if_failed([entry])
