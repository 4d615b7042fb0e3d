"""What is worth saying before a sweep spends any time."""

import logging
import shutil

from rovebench.data.dataset import Dataset
from rovebench.errors import InputError
from rovebench.storage import is_remote
from rovebench_ray.cluster import cluster_address
from rovebench_ray.config import Range, SweepConfig

logger = logging.getLogger(__name__)

_FEW_STEPS = 50
# Adam moves a weight by about the rate at each step. The paper's recipe adds up to 0.114.
_LITTLE_MOVEMENT = 0.005


def check_setup(config: SweepConfig) -> None:
    if is_remote(config.out):
        raise InputError(f"--out is a folder on this machine. Give {config.out} as --storage.")
    for place in (config.data, config.out, config.storage or ""):
        if "://" in place and not is_remote(place):
            raise InputError(f"Cannot use {place}: give a local path or s3://BUCKET/FOLDER.")
    if config.tree_engine == "revbayes" and not cluster_address(config) and not shutil.which("rb"):
        raise InputError(
            "RevBayes (rb) is not on the PATH. Install it, or use --tree-engine native."
        )


def warn_of_short_training(config: SweepConfig, dataset: Dataset) -> None:
    photos, batch_size = len(dataset.photos_of("train")), min(config.batch_size)
    rates = config.learning_rate
    rate = rates.high if isinstance(rates, Range) else max(rates)
    steps = config.epochs * max(1, photos // batch_size)
    if steps < _FEW_STEPS or steps * rate < _LITTLE_MOVEMENT:
        logger.warning(
            "With %d training photos and a batch of %d, a trial takes only %d steps at a rate of "
            "%g, which will hardly move the weights. The paper takes 11,400 steps at 1e-05. For a "
            "few hundred photos, try --batch-size 32 --learning-rate 1e-4 --epochs 15.",
            *(photos, batch_size, steps, rate),
        )
