"""Choosing the next hyperparameters to try."""

import itertools
import random
from collections.abc import Mapping, Sequence

from rovebench.tracking.sweep_folder import Hyperparameters
from rovebench.workflows.sweep.config import Options, Range

Space = Mapping[str, Options]
# Candidates so far, with their validation scores: None while running, -inf if they failed.
History = Sequence[tuple[Hyperparameters, float | None]]

_RANDOM_CANDIDATES = 4  # before Optuna has enough to model; its own default is most of a budget
_ATTEMPTS = 20


def propose(search: str, space: Space, history: History) -> Hyperparameters:
    """Return a candidate that is not in the history.

    It depends on nothing but the history, so a search continues after a restart, and every method
    gets the same candidates unless the search is guided by the scores.
    """
    tried = [candidate for candidate, _ in history]
    if search == "grid":
        lists = (options for options in space.values() if not isinstance(options, Range))
        combinations = itertools.product(*lists)
        values = next(itertools.islice(combinations, len(tried), None))
        return dict(zip(space, values, strict=True))
    if search == "optuna" and len(tried) >= _RANDOM_CANDIDATES:
        for attempt in range(_ATTEMPTS):
            candidate = _guided(space, history, seed=len(tried) * _ATTEMPTS + attempt)
            if candidate not in tried:
                return candidate
    rng = random.Random(len(tried))
    draws = (_drawn(space, rng) for _ in itertools.count())
    return next(candidate for candidate in draws if candidate not in tried)


def _drawn(space: Space, rng: random.Random) -> Hyperparameters:
    return {
        name: options.low * (options.high / options.low) ** rng.random()
        if isinstance(options, Range)
        else rng.choice(options)
        for name, options in space.items()
    }


def _guided(space: Space, history: History, seed: int) -> Hyperparameters:
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    distributions: dict[str, BaseDistribution] = {
        name: FloatDistribution(options.low, options.high, log=True)
        if isinstance(options, Range)
        else CategoricalDistribution(options)
        for name, options in space.items()
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=2, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(
        optuna.trial.create_trial(params=dict(candidate), distributions=distributions, value=score)
        for candidate, score in history
        if score is not None
    )
    return study.ask(distributions).params
