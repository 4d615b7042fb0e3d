"""Which trials a sweep runs, and when: a search on validation, then each winner on fresh seeds."""

import math
from dataclasses import replace
from statistics import fmean

from rovebench.methods.networks.backbones import Backbone
from rovebench.methods.settings import Recipe
from rovebench.protocols import protocol_named
from rovebench.tracking.records import Stage, Trial
from rovebench.tracking.sweep_folder import Hyperparameters, SweepFolder, SweepState
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.proposals import propose
from rovebench.workflows.sweep.trial_queue import TrialQueue

FIRST_SEARCH_SEED = 1000  # final seeds count from 0, and stop short of this


class Schedule(TrialQueue):
    def __init__(
        self, config: SweepConfig, backbone: Backbone, folder: SweepFolder, state: SweepState
    ) -> None:
        each_loss = config.candidates * config.seeds_per_candidate + config.seeds
        super().__init__(folder, 1 + len(config.loss) * each_loss, config.scoring)
        self._config, self._backbone, self._state = config, backbone, state
        self._searching = list(config.losses) if config.space else []

        untrained = Recipe(
            loss=None,
            backbone=config.backbone,
            pretrained=config.pretrained,
            image_size=config.image_size,
        )
        self.add([self._trial(untrained, 0, "control")])
        for loss in self._searching:
            for candidate in state.candidates.setdefault(loss, []):
                self.add(self._search_trials(loss, candidate))
        if not config.space:
            # Seed by seed, so that a sweep that is half done already compares all losses.
            finals = zip(*(self._final_trials(loss, {}) for loss in config.losses), strict=True)
            self.add([trial for same_seed in finals for trial in same_seed])

    def has_work(self) -> bool:
        self._plan()
        return bool(self._queue or self._searching)

    def next_trial(self) -> Trial | None:
        self._plan()
        return super().next_trial()

    def _plan(self) -> None:
        """Propose candidates only as they are needed, so that each knows the most scores."""
        candidates = self._state.candidates
        for loss in sorted(self._searching, key=lambda loss: len(candidates[loss])):
            while not self._queue and len(candidates[loss]) < self._config.candidates:
                history = [(tried, self._score(loss, tried)) for tried in candidates[loss]]
                candidates[loss].append(propose(self._config, history))
                self._folder.save_state(self._state)
                self.add(self._search_trials(loss, candidates[loss][-1]))
            if len(candidates[loss]) == self._config.candidates:
                self._conclude(loss)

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
            self.add(self._final_trials(loss, self._state.winners[loss]))

    def _score(self, loss: str, candidate: Hyperparameters) -> float | None:
        trials = self._search_trials(loss, candidate)
        records = [self.records[trial.id] for trial in trials if trial.id in self.records]
        if len(records) < len(trials):
            return None
        # A trial that only failed to be scored, as when a service is down, has its curves.
        if any(record.status == "failed" and not record.trained for record in records):
            return -math.inf
        protocol = protocol_named(self._config.protocol)
        return fmean(record.validation_score(protocol) for record in records)

    def _ran_in_full(self, loss: str, candidate: Hyperparameters) -> bool:
        trials = self._search_trials(loss, candidate)
        return all(self.records[trial.id].status != "stopped" for trial in trials)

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
