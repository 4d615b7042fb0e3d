"""Which trials a sweep runs, and when: a search on validation, then each winner on fresh seeds."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from rovebench.learning.backbones import Backbone
from rovebench.learning.settings import Recipe
from rovebench.protocols import protocol_named
from rovebench.tracking.records import Stage, Trial, TrialRecord
from rovebench.tracking.sweep_folder import Hyperparameters, SweepFolder, SweepState
from rovebench_ray.config import SweepConfig
from rovebench_ray.proposals import propose

FIRST_SEARCH_SEED = 1000  # final seeds count from 0, and stop short of this


class Schedule:
    def __init__(
        self,
        config: SweepConfig,
        backbone: Backbone,
        folder: SweepFolder,
        state: SweepState,
        on_record: Callable[[TrialRecord], None],
    ) -> None:
        self._config, self._backbone, self._folder, self._state = config, backbone, folder, state
        self._on_record = on_record
        self.records: dict[str, TrialRecord] = {}
        self._queue: deque[Trial] = deque()
        self._searching = list(config.loss) if config.space else []

        untrained = Recipe(None, config.backbone, config.pretrained, config.image_size)
        self._enqueue([self._trial(untrained, 0, "control")])
        for loss in self._searching:
            for candidate in state.candidates.setdefault(loss, []):
                self._enqueue(self._search_trials(loss, candidate))
        if not config.space:
            # Seed by seed, so that a sweep that is half done already compares all losses.
            finals = zip(*(self._final_trials(loss, {}) for loss in config.loss), strict=True)
            self._enqueue([trial for same_seed in finals for trial in same_seed])

    @staticmethod
    def size(config: SweepConfig) -> int:
        return 1 + len(config.loss) * (
            config.candidates * config.seeds_per_candidate + config.seeds
        )

    def has_work(self) -> bool:
        """Say whether a trial is still to be started, now or once others have ended."""
        self._plan()
        return bool(self._queue or self._searching)

    def next_trial(self) -> Trial | None:
        """Return a trial to start, or None if all that remain wait for running ones."""
        self._plan()
        return self._queue.popleft() if self._queue else None

    def complete(self, record: TrialRecord) -> None:
        self.records[record.trial.id] = record
        self._on_record(record)

    def _plan(self) -> None:
        """Propose candidates only as they are needed, so that each knows the most scores."""
        candidates = self._state.candidates
        for loss in sorted(self._searching, key=lambda loss: len(candidates[loss])):
            while not self._queue and len(candidates[loss]) < self._config.candidates:
                history = [(tried, self._score(loss, tried)) for tried in candidates[loss]]
                candidates[loss].append(propose(self._config, history))
                self._folder.save_state(self._state)
                self._enqueue(self._search_trials(loss, candidates[loss][-1]))
            if len(candidates[loss]) == self._config.candidates:
                self._conclude(loss)

    def _enqueue(self, trials: list[Trial]) -> None:
        for trial in trials:
            record = self._folder.record_of(trial)
            if record and record.is_complete(self._config.tree_moves):
                self.complete(record)
            else:
                self._queue.append(trial)

    def _conclude(self, loss: str) -> None:
        # Once chosen, a winner meets test, and so stays even if a failed candidate later succeeds.
        if loss not in self._state.winners:
            scores = [(self._score(loss, tried), tried) for tried in self._state.candidates[loss]]
            if any(score is None for score, _ in scores):
                return
            if usable := [(score, tried) for score, tried in scores if score != -math.inf]:
                best = max(usable, key=lambda pair: (self._ran_in_full(loss, pair[1]), pair[0]))
                self._state.winners[loss] = best[1]
                self._folder.save_state(self._state)
        self._searching.remove(loss)
        if loss in self._state.winners:
            self._enqueue(self._final_trials(loss, self._state.winners[loss]))

    def _score(self, loss: str, candidate: Hyperparameters) -> float | None:
        trials = self._search_trials(loss, candidate)
        records = [self.records[trial.id] for trial in trials if trial.id in self.records]
        if len(records) < len(trials):
            return None
        if any(record.status == "failed" for record in records):
            return -math.inf
        protocol = protocol_named(self._config.protocol)
        return fmean(record.validation_score(protocol) for record in records)

    def _ran_in_full(self, loss: str, candidate: Hyperparameters) -> bool:
        trials = self._search_trials(loss, candidate)
        return all(self.records[trial.id].status == "finished" for trial in trials)

    def _search_trials(self, loss: str, candidate: Hyperparameters) -> list[Trial]:
        recipe = self._config.recipe(loss, candidate)
        seeds = range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + self._config.seeds_per_candidate)
        return [self._trial(recipe, seed, "search") for seed in seeds]

    def _final_trials(self, loss: str, winner: Hyperparameters) -> list[Trial]:
        recipe = self._config.recipe(loss, winner)
        return [self._trial(recipe, seed, "final") for seed in range(self._config.seeds)]

    def _trial(self, recipe: Recipe, seed: int, stage: Stage) -> Trial:
        # A folder's path says nothing about a method; its architecture and its hash do.
        recipe = replace(recipe, backbone=self._backbone.architecture.name)
        return Trial(recipe=recipe, weights=self._backbone.origin, seed=seed, stage=stage)
