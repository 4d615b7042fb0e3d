"""The trials of `rovebench classify`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rovebench.data.dataset import PhotoSet
from rovebench.data.reading.photo_splits import PhotoSplit
from rovebench.methods.classifier.parts import Masks
from rovebench.methods.networks.backbones import Backbone
from rovebench.scores.accuracy import accuracy, class_names
from rovebench.tracking.records import Trial, TrialRecord
from rovebench.workflows.classification.config import ClassifyConfig
from rovebench.workflows.sweep.trials import Trials

if TYPE_CHECKING:
    from rovebench.methods.training.resumable import Resumable


@dataclass(frozen=True)
class ClassifierTrials(Trials[ClassifyConfig]):
    photos: PhotoSet
    splits: PhotoSplit
    masks: Masks | None
    backbones: Mapping[str, Callable[[], Backbone]]  # by architecture; only workers fetch them

    def training(self, trial: Trial) -> "Resumable":
        from rovebench.methods.classifier.training import ClassifierTask, ClassifierTraining

        photos, recipe = self.on_this_machine(self.photos, self.config.data), trial.recipe
        backbone = self.backbones[recipe.backbone]()
        task = ClassifierTask(photos, self.splits, self.masks, backbone, recipe, trial.seed)
        return ClassifierTraining(task, self.config.execution)

    def save_extras(self, trial: Trial, folder: Path) -> None:
        names = class_names(self.photos, trial.recipe.rank)
        (folder / "classes.txt").write_text("".join(f"{name}\n" for name in names), "utf-8")

    def score(self, record: TrialRecord) -> TrialRecord:
        trial = record.trial
        classes = class_names(self.photos, trial.recipe.rank)
        scores = {
            split: accuracy(self.folder.embeddings_of(trial, split), classes)
            for split in trial.splits
        }
        return record.model_copy(update={"scores": scores})
