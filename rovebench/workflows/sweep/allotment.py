"""Sharing out a cluster's cores and GPUs among trials."""

import logging
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from rovebench.errors import InputError
from rovebench.workflows.sweep.settings import RunSettings

logger = logging.getLogger(__name__)

_MOST_DEFAULT_THREADS = 8


@dataclass(frozen=True)
class Allotment:
    """What each worker of a trial gets, and how many trials run at once."""

    threads: int
    cpus: float
    gpus: float
    concurrent_trials: int


def allot(config: RunSettings, nodes: list[Mapping[str, float]]) -> Allotment:
    """Share out the nodes' resources.

    The threads depend on the machine and never on the number of trials, because they change the
    rounding: a seed then gives the same scores in a small sweep as in a large one.
    """
    gpus = sum(node.get("GPU", 0) for node in nodes)
    gpus_each = min(gpus, 1) if config.gpus_per_worker is None else config.gpus_per_worker
    local = not config.cluster_address  # a cluster may grow; this machine cannot
    if local and gpus_each * config.workers > gpus:
        raise InputError(
            f"A trial needs {gpus_each * config.workers:g} GPUs; this machine has {gpus:g}. "
            "Lower --workers, or train on the CPU with --gpus-per-worker 0."
        )
    working = [node for node in nodes if node.get("CPU")]
    suited = [node for node in working if bool(node.get("GPU")) == bool(gpus_each)]
    # Each usable node's cores, and the workers that its GPUs allow. A sweep on CPUs counts on
    # nodes with GPUs only if there are no others.
    hosts = [
        (node["CPU"], int(node["GPU"] / gpus_each) if gpus_each else None)
        for node in (suited if suited or gpus_each else working)
    ]
    shares = [cores // max(2, by_gpu or config.workers) for cores, by_gpu in hosts] or [1]
    share = int(min(shares) if gpus_each else max(shares))
    threads = config.cpus_per_worker or max(1, min(_MOST_DEFAULT_THREADS, share))
    cpus_each = min(threads, int(100 * hosts[0][0] / config.workers) / 100) if local else threads
    room = sum(min(int(cores / cpus_each), by_gpu or sys.maxsize) for cores, by_gpu in hosts)
    fit = room // config.workers
    if not fit:
        logger.warning(
            "The nodes that are up cannot hold a trial of %d x (%g CPUs, %g GPUs). The sweep waits "
            "for the cluster to grow; if it cannot, press Ctrl-C and ask for less.",
            *(config.workers, cpus_each, gpus_each),
        )
    if gpus_each:
        fit += (fit + 1) // 2  # to take the GPUs that trials free while they infer their trees
    return Allotment(threads, cpus_each, gpus_each, config.concurrent_trials or max(1, fit))
