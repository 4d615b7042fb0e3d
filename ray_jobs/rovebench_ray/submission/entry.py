"""The job's side: what runs on the head of the cluster."""

import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.config_file import read_config
from rovebench_ray.submission.order import unpack

logger = logging.getLogger(__name__)


@contextmanager
def ordered_sweep() -> Iterator[SweepConfig]:
    """Yield the settings of the sweep that this job was sent to run."""
    order = unpack(os.environ)
    # Ray stops a job with SIGTERM. Taken as Ctrl-C, it closes the sweep's runs in MLflow.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        logger.warning("The head has no MLFLOW_TRACKING_URI, so no MLflow runs are kept.")
    with tempfile.TemporaryDirectory(prefix="rovebench-") as scratch:
        for name, source in order.files.items():
            path = Path(scratch, "code", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)
        settings = order.settings | {"out": str(Path(scratch, "out", order.name))}
        for key in {"loss", "method"} & set(settings):
            settings[key] = [
                f"{scratch}/code/{name}" if name.rpartition(":")[0] in order.files else name
                for name in settings[key]
            ]
        yield read_config(None, settings)
