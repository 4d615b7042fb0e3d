"""What is worth saying before a sweep spends any time."""

import logging
import shutil
import sys
from collections.abc import Collection
from contextlib import redirect_stdout

from rovebench.data.dataset import Dataset
from rovebench.errors import InputError
from rovebench.protocols import protocol_named
from rovebench.storage import is_remote
from rovebench.workflows.sweep.config import Range, SweepConfig
from rovebench.workflows.sweep.entrants import Entrant
from rovebench.workflows.sweep.settings import RunSettings

logger = logging.getLogger(__name__)

_FEW_STEPS = 50
# Adam moves a weight by about the rate at each step. The paper's recipe adds up to 0.114.
_LITTLE_MOVEMENT = 0.005


def check_places(config: RunSettings) -> None:
    if is_remote(config.out):
        raise InputError(f"--out is a folder on this machine. Give {config.out} as --storage.")
    for place in (config.data, config.out, config.storage or ""):
        if "://" in place and not is_remote(place):
            raise InputError(f"Cannot use {place}: give a local path or s3://BUCKET/FOLDER.")


def check_setup(config: SweepConfig) -> None:
    check_places(config)
    elsewhere = config.cluster_address or config.evaluation_url or config.phylogeny_url
    if config.tree_engine == "revbayes" and not elsewhere and not shutil.which("rb"):
        raise InputError(
            "RevBayes (rb) is not on the PATH. Install it, or use --tree-engine native."
        )


def check_entrants(config: SweepConfig, entrants: Collection[Entrant], dataset: Dataset) -> None:
    if any(each.method.is_trained for each in entrants) and len(dataset.splits["train"]) < 2:
        raise InputError(
            f"{dataset.name} has one species to train on, and nothing can be learned from telling "
            "one species apart. Give more training species."
        )
    if losses := [each for each in entrants if each.method.kind == "loss"]:
        _check_losses(config, losses, dataset)


def _check_losses(config: SweepConfig, losses: list[Entrant], dataset: Dataset) -> None:
    from rovebench.methods.losses.check import try_once
    from rovebench.methods.losses.context import loss_context
    from rovebench.methods.networks.freezing import freeze_all_but

    protocol = protocol_named(config.protocol)
    with redirect_stdout(sys.stderr):  # what a loss prints is no part of the results
        for source in (each.method.source for each in losses):
            if source and source.version:
                try_once(source, loss_context(dataset, protocol, source, config.embedding_size[0]))
    if config.trained_stages and losses[0].backbone:
        freeze_all_but(losses[0].backbone.architecture.build(), config.trained_stages)
    _warn_of_few_steps(config, dataset)


def check_dataset(config: SweepConfig, dataset: Dataset) -> None:
    if config.space and "val" not in dataset.scored_splits:
        raise InputError(
            f"Under {config.protocol}, {dataset.name} has no validation split to search on. "
            "Use --protocol standard-1, or give one value for each setting."
        )


def _warn_of_few_steps(config: SweepConfig, dataset: Dataset) -> None:
    photos, batch_size = len(dataset.photos_of("train")), min(config.batch_size)
    rates = config.learning_rate
    rate = rates.high if isinstance(rates, Range) else max(rates)
    steps = config.epochs * max(1, photos // batch_size)
    if steps < _FEW_STEPS or steps * rate < _LITTLE_MOVEMENT:
        logger.warning(
            "With %d training photos and a batch of %d, a trial takes only %d steps at a rate of "
            "%g, which will hardly move the weights. The paper takes 11,400 steps at 1e-05. For a "
            "few hundred photos, try --batch-size 32 --learning-rate 1e-4 --epochs 15 "
            "(in embed and tree, by --set).",
            *(photos, batch_size, steps, rate),
        )
