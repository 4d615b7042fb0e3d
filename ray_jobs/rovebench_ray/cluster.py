"""Joining a Ray cluster, or starting one on this machine that talks to nothing outside it."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rovebench.errors import InputError, RovebenchError
from rovebench.workflows.sweep.settings import RunSettings

logger = logging.getLogger(__name__)

_MOST_DEFAULT_THREADS = 8

# For the processes that run trials, here or on a cluster.
TRIAL_VARIABLES = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # every report waits for the next check
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process a trial; lost workers are replaced
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_TUNE_VARIABLES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # finished trials are stored already
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}
# Ray reads some of these once, when it is imported.
_LOOPBACK_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray listens on the outside address
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _stand_in_home(folder: Path) -> dict[str, str]:
    """Return variables that move HOME, but none of the user's things that trials need.

    At start Ray asks the cloud metadata addresses which cloud it is on. No setting stops that:
    only a file ray_bootstrap_config.yaml in HOME does.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    kept = {
        "XDG_CACHE_HOME": Path.home() / ".cache",
        "AWS_CONFIG_FILE": Path.home() / ".aws/config",
        "AWS_SHARED_CREDENTIALS_FILE": Path.home() / ".aws/credentials",
        "PYTHONUSERBASE": site.getuserbase(),
    }
    return {name: os.environ.get(name, str(path)) for name, path in kept.items()} | {
        "HOME": str(folder)
    }


def cluster_address(config: RunSettings) -> str | None:
    address = config.ray_address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address or None


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    """Connect to Ray. Enter this before anything imports ray."""
    variables = TRIAL_VARIABLES | _TUNE_VARIABLES
    if not address:
        variables |= _LOOPBACK_VARIABLES
        # Other users of this machine can reach loopback too.
        variables["RAY_AUTH_MODE"] = os.environ.get("RAY_AUTH_MODE", "token")
        variables["RAY_AUTH_TOKEN"] = os.environ.get("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with environment(variables), tempfile.TemporaryDirectory(prefix="rovebench-") as home:
        import ray

        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            if address:
                try:
                    ray.init(address, runtime_env={"env_vars": TRIAL_VARIABLES}, **quiet)
                except (ConnectionError, ValueError) as error:
                    raise RovebenchError(
                        f"Cannot join the Ray cluster at {address}: {error}"
                    ) from error
            else:
                with environment(_stand_in_home(Path(home))):
                    ray.init("local", include_dashboard=False, resources={"TPU": 0}, **quiet)
            yield
        finally:
            ray.shutdown()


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
    local = not cluster_address(config)  # a cluster may grow; this machine cannot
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
