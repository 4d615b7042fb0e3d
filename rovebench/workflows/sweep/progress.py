"""Progress bars for a sweep; without a terminal, a line for each trial that ends."""

import logging
from collections.abc import Mapping

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from rovebench.tracking.records import Trial, TrialRecord, learned_nothing

logger = logging.getLogger(__name__)


def _on_validation(scores: Mapping[str, float], prefix: str = "") -> str:
    titles = {f"{prefix}map_at_r": "MAP@R", f"{prefix}top_1": "top-1"}
    titles[f"{prefix}relative_align"] = "relative align"
    return ", ".join(f"val {titles[name]} {scores[name]:.3f}" for name in titles if name in scores)


class SweepProgress(Progress):
    def __init__(self, console: Console, trials: int) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._trials, self._ended = trials, 0
        self._all = self.add_task("trials", total=trials, note="")
        self._bars: dict[str, TaskID] = {}
        self._warned: set[str] = set()

    def show_point(self, trial: Trial, point: Mapping[str, float]) -> None:
        if trial.id not in self._bars:
            self._bars[trial.id] = self.add_task(trial.label, total=trial.recipe.epochs, note="")
        last = point["epoch"] == trial.recipe.epochs > 1  # an own method may not say how many
        note = "scoring" if last else _on_validation(point, "val_")
        self.update(self._bars[trial.id], completed=point["epoch"], note=note)

    def show_record(self, record: TrialRecord) -> None:
        if record.trial.id in self._bars:
            self.remove_task(self._bars.pop(record.trial.id))
        self._ended += 1
        self.advance(self._all)
        start = f"[{self._ended}/{self._trials}] {record.trial.label}"
        if record.status == "failed":
            logger.warning("%s failed: %s", start, record.error)
        elif record.status == "stopped":
            logger.info("%s: stopped early, after epoch %d", start, record.curves[-1]["epoch"])
        else:
            logger.info("%s: %s", start, _on_validation(record.scores.get("val", {})) or "done")
        if record.loss_always_zero and record.trial.stage == "final":
            warning = learned_nothing(record.trial.name, record.trial.dataset or "these photos")
            if warning not in self._warned:
                self._warned.add(warning)
                logger.warning("%s", warning)
