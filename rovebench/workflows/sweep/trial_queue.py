"""The trials of a sweep that are still to run, and the records of those that have ended."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rovebench.tracking.records import Trial, TrialRecord
from rovebench.tracking.sweep_folder import SweepFolder


class TrialQueue:
    def __init__(self, folder: SweepFolder, size: int, scoring: Mapping[str, Any]) -> None:
        self.size = size  # of the whole sweep
        self.records: dict[str, TrialRecord] = {}
        self._folder, self._scoring = folder, scoring
        self._queue: deque[Trial] = deque()
        self._on_record: Callable[[TrialRecord], None] = lambda record: None

    def report_to(self, on_record: Callable[[TrialRecord], None]) -> None:
        """Pass on every record, those so far too."""
        self._on_record = on_record
        for record in self.records.values():
            on_record(record)

    def add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            record = self._folder.record_of(trial)
            if record and record.is_complete(self._scoring):
                self.complete(record)
            else:
                self._queue.append(trial)

    def has_work(self) -> bool:
        """Say whether a trial is still to be started, now or once others have ended."""
        return bool(self._queue)

    def next_trial(self) -> Trial | None:
        """Return a trial to start, or None if all that remain wait for running ones."""
        return self._queue.popleft() if self._queue else None

    def complete(self, record: TrialRecord) -> None:
        self.records[record.trial.id] = record
        self._on_record(record)
