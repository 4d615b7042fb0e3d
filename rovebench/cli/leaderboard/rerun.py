"""`rovebench leaderboard rerun`"""

import json
import logging
import tempfile
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rovebench.cli.leaderboard.shared import (
    DEFAULT_URL,
    EntryId,
    UrlFlag,
    WaitFlag,
    connect,
    dataset_at,
    exit_if_failed,
    print_entry,
    scored,
)
from rovebench.cli.output import JsonFlag, print_json, stderr
from rovebench.errors import InputError, listing
from rovebench.files import replacing
from rovebench.methods.settings import Execution, Recipe

if TYPE_CHECKING:
    from rovebench.data.dataset import Dataset
    from rovebench.workflows.rerun.running import Method
    from rovebench_leaderboard.views import Entry

logger = logging.getLogger(__name__)

_CODE = ("loss", "loss_source", "backbone")  # only the operator may say what to load
_TAKEN_OVER = [field.name for field in fields(Recipe) if field.name not in _CODE]
_SETTABLE = [*_TAKEN_OVER, *(field.name for field in fields(Execution))]


def _flag(text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **options)


def rerun(
    number: EntryId,
    data: Annotated[str, _flag("The benchmark's dataset.")],
    loss: Annotated[str | None, _flag("The loss that you have read, as `run` takes it.")] = None,
    backbone: Annotated[str | None, _flag("Default: the entry's, if it is one of timm's.")] = None,
    changes: Annotated[
        list[str] | None,
        _flag("A training setting in place of the entry's.", "--set", metavar="NAME=VALUE"),
    ] = None,
    command: Annotated[str | None, _flag("Other code, as a shell command: see the docs.")] = None,
    seeds: Annotated[int | None, _flag("Default: the entry's, or 3.", min=3, max=20)] = None,
    out: Annotated[Path | None, _flag("Keeps finished seeds. Default reruns/entry-N.")] = None,
    wait: WaitFlag = True,
    url: UrlFlag = DEFAULT_URL,
    as_json: JsonFlag = False,
) -> None:
    """Verify an entry: train it here, on the training split's labels and tree alone.

    This runs the method's code as you, so read it first. The new scores replace the entry's.

    Example: rovebench leaderboard rerun 7 --data photos --loss my_loss.py:MyLoss
    """
    from rovebench.folders import alone_in
    from rovebench.workflows.rerun.running import Method, rerun_seeds
    from rovebench_leaderboard.forms import SEEDS_TO_RANK, Rerun, filled
    from rovebench_leaderboard.sweeps import pretraining_of

    if command and (loss or changes):
        raise InputError("--command runs other code, so --loss and --set mean nothing. Give one.")
    out = out or Path("reruns", f"entry-{number}")
    with (
        alone_in(out),
        connect(url, writing=True) as client,
        tempfile.TemporaryDirectory() as scratch,
    ):
        client.tokens()  # any other token than the operator's is refused before the long part
        entry = client.entry(number)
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
        settings: dict[str, str] = {}
        if command:
            method = Method(command)
        else:
            flags = _flags(entry, loss, backbone, changes or [])
            method, settings = _own_training(entry, dataset, flags, Path(scratch))
        described = entry.model_dump(include={"method", "code_url", "description"}) | {
            "backbone": settings.get("backbone", backbone or entry.backbone),
            "pretraining": pretraining_of(settings.get("weights", "")) or entry.pretraining,
            "settings": settings,
        }

        _claim(out, described | {"command": command, "fingerprint": definition.fingerprint})
        count = seeds or max(entry.seeds, SEEDS_TO_RANK)
        files = rerun_seeds(method, dataset, definition, seeds=count, out=out)
        stderr.print(f"The embeddings are in {out}; the same command sends them again.")
        form = filled(Rerun, described | {"deterministic": len(files) == 1})
        sent = client.rerun(number, form, {file.name: file.read_bytes() for file in files})
        (entry,) = scored(client, [sent], wait)
    if as_json:
        print_json(entry.model_dump(mode="json"))
    else:
        print_entry(client, entry)
    exit_if_failed([entry])


def _flags(
    entry: "Entry", loss: str | None, backbone: str | None, changes: list[str]
) -> dict[str, str]:
    """Take the numbers from the entry, and of its names only those that load nobody's code."""
    from rovebench.methods.losses import LOSSES

    claimed = entry.settings
    if not loss and (claimed.get("loss") not in LOSSES or "loss_source" in claimed):
        raise InputError(
            f"Entry {entry.id} does not use one of rovebench's own losses. Read its code "
            f"({entry.code_url or 'it gives no link'}), then give --loss or --command."
        )
    weights = claimed.get("weights", "").partition("@")[0]
    if not backbone and weights == "random" and claimed.get("backbone", "").isidentifier():
        backbone = claimed["backbone"]
    elif not backbone and weights.startswith("timm/") and weights.count("/") == 1:
        backbone = weights.removeprefix("timm/")
    if not backbone:
        raise InputError(
            f"Entry {entry.id} has weights from {weights or 'an unnamed source'}, which may have "
            "been fitted to the test species. Give a --backbone that you trust."
        )
    flags = {name: claimed[name] for name in _TAKEN_OVER if name in claimed}
    if entry.benchmark.protocol == "paper-2022":
        flags.pop("select_by", None)  # it has no choice of score
    for change in changes:
        name, is_set, value = change.partition("=")
        if (name := name.strip("- ").lower().replace("-", "_")) not in _SETTABLE or not is_set:
            raise InputError(f"--set {change} is not NAME=VALUE with one of {listing(_SETTABLE)}.")
        flags[name] = value
    return flags | {"loss": loss or claimed["loss"], "backbone": backbone}


def _own_training(
    entry: "Entry", dataset: "Dataset", flags: dict[str, str], scratch: Path
) -> "tuple[Method, dict[str, str]]":
    from rovebench.methods.networks.backbones import fetch_backbone
    from rovebench.workflows.rerun.running import Method
    from rovebench.workflows.rerun.training import SealedFit
    from rovebench.workflows.sweep.config_file import read_config

    protocol = entry.benchmark.protocol
    config = read_config(None, flags | {"data": ".", "out": ".", "protocol": protocol})
    if config.space or len(config.loss) > 1:
        raise InputError("A rerun takes one loss and one value of each setting: it never searches.")
    size = config.image_size
    fetched = fetch_backbone(config.backbone, image_size=size, pretrained=config.pretrained)
    (source,) = config.losses.values()
    recipe = replace(config.recipe(source.name, {}), backbone=fetched.architecture.name)
    used = asdict(recipe) | {"weights": fetched.origin}
    settings = {name: str(value) for name, value in used.items() if value is not None}
    for name, value in settings.items():
        if entry.settings.get(name, value) != value:
            logger.warning(
                "The entry has %s %s; this rerun, %s.", name, entry.settings[name], value
            )

    loss = config.loss[0]
    if source.code is not None:  # the copy, so that what runs is what was hashed
        (scratch / "method_loss.py").write_bytes(source.code)
        loss = f"{scratch / 'method_loss.py'}:{source.name}"
    plan = SealedFit(
        loss=loss,
        recipe=recipe,
        execution=config.execution,
        architecture=fetched.architecture,
        protocol=protocol,
        flip=dataset.flip,
        held_out_species=len(dataset.species) - len(dataset.splits["train"]),
    )
    command = plan.command(scratch, fetched.weights)
    return Method(command, recipe.select_by, size, scratch), settings


def _claim(out: Path, identity: dict[str, Any]) -> None:
    """Make sure that the seeds in the folder, which will be used as they are, are this rerun's."""
    note, identity = out / "rerun.json", {"format_version": 1} | identity
    text = json.dumps(identity, indent=1, sort_keys=True)
    if any(out.glob("seed*.npz")) and not (note.exists() and note.read_text("utf-8") == text):
        raise InputError(
            f"{out} holds the seeds of another rerun, or the entry has changed since: see {note}. "
            "Delete the folder, or give another --out."
        )
    with replacing(note) as partial:
        partial.write_text(text, "utf-8")
