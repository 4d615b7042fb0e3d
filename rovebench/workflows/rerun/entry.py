"""From what an entry claims, and what the operator allows, to the command that reruns it."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rovebench.errors import InputError, RovebenchError
from rovebench.files import replacing
from rovebench.methods.losses import LOSSES, OF_MINER
from rovebench.methods.naming import NamedMethod, as_named_loss, find_method, split_suffix
from rovebench.workflows.rerun.running import Benchmark, Command, run_apart
from rovebench.workflows.rerun.sealed_fit import Examination, SealedFit, command_for
from rovebench.workflows.sweep.config_file import assignments
from rovebench.workflows.sweep.entrants import SETTABLE
from rovebench.workflows.sweep.lone import lone_entrant

logger = logging.getLogger(__name__)

_OF_THE_MACHINE = ("precision", "chunk_size", "compile")
_PACKAGES = ("rovebench.methods.losses.", "pytorch_metric_learning.losses:")
_DINOV2 = ("facebook/dinov2-small", "facebook/dinov2-base", "facebook/dinov2-large")


@dataclass(frozen=True)
class Claim:
    """What a submitter says of an entry. None of it may load anybody's code or weights."""

    id: int
    code_url: str
    settings: Mapping[str, str]

    def trusted_backbone(self) -> str:
        weights = self.settings.get("weights", "").partition("@")[0]
        if weights == "random" and self.settings.get("backbone", "").isidentifier():
            return self.settings["backbone"]
        if weights.startswith("timm/") and weights.count("/") == 1:
            return weights.removeprefix("timm/")
        if weights in _DINOV2:
            return weights.removeprefix("facebook/")
        raise InputError(
            f"Entry {self.id} has weights from {weights or 'an unnamed source'}, which may have "
            "been fitted to the test species. Give a --backbone that you trust."
        )

    def trusted_method(self, backbone: str | None) -> str:
        settings = self.settings
        suffix = split_suffix(settings.get("method", ""))[1]
        if not {"loss_source", "method_source"} & set(settings):
            if settings.get("loss") in LOSSES:
                return settings["loss"] + suffix
            if "method" in settings and "loss" not in settings:
                return (backbone or self.trusted_backbone()) + suffix
        raise InputError(
            f"Entry {self.id} does not use one of rovebench's own losses or methods. Read its code "
            f"({self.code_url or 'it gives no link'}), then give --method, --loss or --command."
        )


@dataclass(frozen=True)
class OperatorFlags:
    method: str | None = None
    loss: str | None = None
    backbone: str | None = None
    changes: Sequence[str] = ()


def own_command(
    claim: Claim, flags: OperatorFlags, benchmark: Benchmark, scratch: Path
) -> tuple[Command, dict[str, str]]:
    """Return the command that fits the method, and the settings that it will have."""
    name = flags.method or flags.loss or claim.trusted_method(flags.backbone)
    method = _examined(as_named_loss(name) if flags.loss else find_method(name), scratch)
    backbone = flags.backbone
    if method.kind == "loss":
        backbone = backbone or claim.trusted_backbone()
    elif method.kind == "own" and method.backbone:
        backbone = backbone or _own_backbone(claim)
    elif backbone and flags.method and not method.takes_backbone:
        raise InputError(f"{method.name} has no use for another backbone. Leave out --backbone.")
    changes = _taken_over(claim, method, benchmark) | assignments(flags.changes)
    protocol = benchmark.protocol.name
    config, entrant = lone_entrant(method, changes, backbone=backbone, protocol=protocol)
    trial = entrant.trial({}, 0, "final")
    settings = {name: str(value) for name, value in trial.settings.items()}
    for name, value in settings.items():
        if name != "method" and claim.settings.get(name, value) != value:
            logger.warning(
                "The entry has %s %s; this rerun, %s.", name, claim.settings[name], value
            )

    dataset = benchmark.dataset
    plan = SealedFit(
        method=entrant.method,
        backbone=entrant.backbone,
        recipe=trial.recipe,
        execution=config.execution,
        protocol=protocol,
        flip=dataset.flip,
        held_out_species=len(dataset.species) - len(dataset.splits["train"]),
    )
    line = command_for("fit", plan, scratch)
    return Command(line, config.select_by, trial.recipe.image_size, scratch), settings


def _own_backbone(claim: Claim) -> str | None:
    try:
        return claim.trusted_backbone()
    except InputError:
        return None  # the class's own, and a warning if that differs from the entry's


def _taken_over(claim: Claim, method: NamedMethod, benchmark: Benchmark) -> dict[str, Any]:
    """Take the numbers from the entry. An own class's texts may name files, so not those."""
    names = {name for name in SETTABLE if name not in _OF_THE_MACHINE}
    if method.kind != "loss":
        names = {"image_size", "select_by"}
        names |= {
            n for n, default in method.defaults.items() if not isinstance(default, str | None)
        }
    else:
        ours = _is_trusted(method)
        names |= {n for n, v in method.defaults.items() if ours or not isinstance(v, str | None)}
        names |= {name for name in claim.settings if name.startswith(OF_MINER)}
    if benchmark.protocol.best_epoch == "each_split":
        names.discard("select_by")  # it has no choice of score
    taken = {name: value for name, value in claim.settings.items() if name in names}
    if claim.settings.get("weights") == "random":
        taken["pretrained"] = "false"
    return assignments(taken)


def _is_trusted(method: NamedMethod) -> bool:
    """Say whether its code is rovebench's own or pytorch-metric-learning's."""
    source = method.source
    return not source or (source.code is None and source.target.startswith(_PACKAGES))


def _examined(method: NamedMethod, scratch: Path) -> NamedMethod:
    """Examine a user's code in another process: this one holds the held-out labels."""
    if _is_trusted(method):
        return method.examined()
    line = command_for("examine", Examination(method=method), scratch)
    if code := run_apart(line, {}, scratch):
        raise RovebenchError(f"Loading {method.name} ended with code {code}; see above.")
    answer = Examination.model_validate_json((scratch / "examine.json").read_bytes())
    if answer.refusal:
        raise InputError(answer.refusal)
    return replace(answer.method, source=method.source)


def reserve(out: Path, identity: dict[str, Any]) -> None:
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
