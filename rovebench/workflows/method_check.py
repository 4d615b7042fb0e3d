"""The whole of `rovebench loss check` and `rovebench method check`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from rovebench.data.opening import read_dataset
from rovebench.data.simulation.evolution import simulate_dataset
from rovebench.errors import InputError, listing
from rovebench.methods.check import method_findings
from rovebench.methods.findings import Finding, in_time
from rovebench.methods.fitting import Task
from rovebench.methods.losses import find_loss
from rovebench.methods.naming import as_named_loss, find_method
from rovebench.protocols import STANDARD_1
from rovebench.workflows.embed import ModelFlags
from rovebench.workflows.sweep.arguments import arguments_of
from rovebench.workflows.sweep.entrants import SETTABLE
from rovebench.workflows.sweep.lone import lone_config, lone_entrant

_ADVICE = "Try less work, with --set or a small --backbone such as resnet18."


def check_loss(name: str, changes: Sequence[str]) -> tuple[str, list[Finding]]:
    """Return the loss's name, and how it fares on made-up embeddings."""
    from rovebench.methods.losses.check import loss_findings

    source, loss = find_loss(name), as_named_loss(name).examined()
    config = lone_config(loss, changes)
    if unused := sorted(config.model_fields_set & {*SETTABLE} - {"miner"}):
        raise InputError(f"The check has no use for {listing(unused)}: only `run` trains a model.")
    arguments = {name: value for name, (value,) in arguments_of(config, loss).items()}
    findings = loss_findings(source, config.miner[0] if config.miner else None, arguments)
    return source.name, in_time(findings, "Replace loops with tensor operations.")


def check_own_method(flags: ModelFlags) -> tuple[str, list[Finding]]:
    """Return the method's name, and how it fares on simulated beetles."""
    named = find_method(flags.method or "")
    _, entrant = lone_entrant(
        named, flags.settings, image_size=flags.image_size, backbone=flags.backbone
    )
    method = entrant.method
    if method.kind != "own" or method.source is None:
        other = " Use `rovebench loss check`." if method.kind == "loss" else ""
        raise InputError(f"{method.name} is no subclass of rovebench.Method of your own.{other}")
    with tempfile.TemporaryDirectory() as folder:
        simulate_dataset(Path(folder, "beetles"), species=24, photos_per_species=5, image_size=64)
        dataset = read_dataset(Path(folder, "beetles"))
        recipe = entrant.trial({}, 0, "final").recipe
        task = Task(dataset, method, entrant.backbone, recipe, STANDARD_1, seed=0)
        return method.name, in_time(method_findings(task, method.source), _ADVICE)
