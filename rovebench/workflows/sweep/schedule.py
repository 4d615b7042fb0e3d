"""Which trials a sweep runs, and when: a search on validation, then each winner on fresh seeds."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean

from rovebench.data.dataset import Dataset
from rovebench.protocols import protocol_named
from rovebench.tracking.records import Trial
from rovebench.tracking.sweep_folder import Hyperparameters, SweepFolder, SweepState
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.lineup import Lineup
from rovebench.workflows.sweep.proposals import propose
from rovebench.workflows.sweep.trial_queue import TrialQueue

FIRST_SEARCH_SEED = 1000  # final seeds count from 0, and stop short of this


class Schedule(TrialQueue):
    def __init__(
        self,
        config: SweepConfig,
        lineup: Lineup,
        folder: SweepFolder,
        state: SweepState,
        study: Sequence[Dataset] = (),
    ) -> None:
        """In a study, each method has a search of its own in each dataset and fold."""
        parts: Sequence[Dataset | None] = [*study] or [None]
        placed = [each.on(part) for part in parts for each in lineup.entrants.values()]
        controls = [each.on(part) for part in parts for each in lineup.controls_to_run.values()]
        entrants = {each.key: each for each in placed}
        self._config, self._entrants, self._state = config, entrants, state
        self._budget = {each.key: lineup.candidates if each.space else 0 for each in placed}
        size = sum(
            budget * len(self._search_trials(name, {})) + len(self._final_trials(name, {}))
            for name, budget in self._budget.items()
        )
        super().__init__(folder, len(controls) + size, config.scoring)
        self._searching = [name for name in entrants if self._budget[name]]

        self.add(control.trial({}, 0, "control") for control in controls)
        for name in self._searching:
            for candidate in state.candidates.setdefault(name, []):
                self.add(self._search_trials(name, candidate))
        # Seed by seed, so that a sweep that is half done already compares all methods.
        finals = (self._final_trials(name, {}) for name in entrants if not self._budget[name])
        self.add([trial for same_seed in zip_longest(*finals) for trial in same_seed if trial])

    def has_work(self) -> bool:
        self._plan()
        return bool(self._queue or self._searching)

    def next_trial(self) -> Trial | None:
        self._plan()
        return super().next_trial()

    def _plan(self) -> None:
        """Propose candidates only as they are needed, so that each knows the most scores."""
        candidates = self._state.candidates
        for name in sorted(self._searching, key=lambda name: len(candidates[name])):
            while not self._queue and len(candidates[name]) < self._budget[name]:
                history = [(tried, self._score(name, tried)) for tried in candidates[name]]
                space = self._entrants[name].space
                candidates[name].append(propose(self._config.search, space, history))
                self._folder.save_state(self._state)
                self.add(self._search_trials(name, candidates[name][-1]))
            if len(candidates[name]) == self._budget[name]:
                self._conclude(name)

    def _conclude(self, name: str) -> None:
        # Once chosen, a winner meets test, and so stays even if a failed candidate later succeeds.
        if name not in self._state.winners:
            scores = [(self._score(name, tried), tried) for tried in self._state.candidates[name]]
            if any(score is None for score, _ in scores):
                return
            if usable := [(score, tried) for score, tried in scores if score != -math.inf]:
                best = max(usable, key=lambda pair: (self._ran_in_full(name, pair[1]), pair[0]))
                self._state.winners[name] = best[1]
                self._folder.save_state(self._state)
        self._searching.remove(name)
        if name in self._state.winners:
            self.add(self._final_trials(name, self._state.winners[name]))

    def _score(self, name: str, candidate: Hyperparameters) -> float | None:
        trials = self._search_trials(name, candidate)
        records = [self.records[trial.id] for trial in trials if trial.id in self.records]
        if len(records) < len(trials):
            return None
        # A trial that only failed to be scored, as when a service is down, has its curves.
        if any(record.status == "failed" and not record.trained for record in records):
            return -math.inf
        protocol = protocol_named(self._config.protocol)
        return fmean(record.validation_score(protocol) for record in records)

    def _ran_in_full(self, name: str, candidate: Hyperparameters) -> bool:
        trials = self._search_trials(name, candidate)
        return all(self.records[trial.id].status != "stopped" for trial in trials)

    def _search_trials(self, name: str, candidate: Hyperparameters) -> list[Trial]:
        entrant = self._entrants[name]
        seeds = range(entrant.seeds(self._config.seeds_per_candidate))
        return [entrant.trial(candidate, FIRST_SEARCH_SEED + seed, "search") for seed in seeds]

    def _final_trials(self, name: str, winner: Hyperparameters) -> list[Trial]:
        entrant = self._entrants[name]
        seeds = range(entrant.seeds(entrant.config.seeds))
        return [entrant.trial(winner, seed, "final") for seed in seeds]
