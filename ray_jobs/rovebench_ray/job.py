"""What all the trials of a sweep share."""

from dataclasses import dataclass
from typing import Any

from rovebench.data.dataset import Dataset
from rovebench.protocols import Protocol, protocol_named
from rovebench.tracking.sweep_folder import SweepFolder
from rovebench_ray.cluster import Allotment
from rovebench_ray.config import SweepConfig


@dataclass(frozen=True)
class Job:
    config: SweepConfig
    dataset: Dataset
    backbone: Any  # a reference into Ray's object store: only the workers fetch the weights
    folder: SweepFolder
    allotment: Allotment

    @property
    def protocol(self) -> Protocol:
        return protocol_named(self.config.protocol)
