"""What all the trials of a sweep share, and how each is trained and scored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from rovebench.data.catalogue import is_published
from rovebench.data.dataset import PhotoSet
from rovebench.data.published.installation import dataset_path
from rovebench.storage import is_remote, local_copy
from rovebench.tracking.records import Trial, TrialRecord
from rovebench.tracking.sweep_folder import SweepFolder
from rovebench.workflows.sweep.allotment import Allotment
from rovebench.workflows.sweep.settings import RunSettings

if TYPE_CHECKING:
    from rovebench.methods.training.resumable import Resumable

Config = TypeVar("Config", bound=RunSettings)
Photos = TypeVar("Photos", bound=PhotoSet)


@dataclass(frozen=True)
class Trials(ABC, Generic[Config]):
    config: Config
    folder: SweepFolder
    allotment: Allotment

    @abstractmethod
    def training(self, trial: Trial) -> "Resumable":
        """Called on each of the trial's workers."""

    @abstractmethod
    def score(self, record: TrialRecord) -> TrialRecord:
        """Add the scores of a trained trial. Called once its workers are gone."""

    def workers_for(self, trial: Trial) -> int:
        """Only training with a loss is shared among workers."""
        return self.config.workers if trial.recipe.loss else 1

    def save_extras(self, trial: Trial, folder: Path) -> None:
        """Add to the files of a trained trial."""

    def on_this_machine(self, photos: Photos, place: str) -> Photos:
        if is_remote(place) or is_published(place):
            return replace(photos, root=dataset_path(local_copy(place)))
        return photos
