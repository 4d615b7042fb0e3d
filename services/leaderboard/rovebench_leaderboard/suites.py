"""A suite's statistics. Its entries become a `Study`, so they are those of `rovebench report`."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from rovebench.protocols import protocol_named
from rovebench.report.study.joining import Entry, Joined
from rovebench.report.study.table import Study
from rovebench.scores import paired
from rovebench.tracking.results import RANDOM_TREES, DatasetFacts, ScoreRow, SearchBudget
from rovebench_leaderboard.views import (
    LOWER_IS_BETTER,
    SCORES,
    Benchmark,
    Difference,
    Estimate,
    Part,
    SeedScores,
)

Stored = Mapping[
    Any, Any
]  # a scored entry's `id`, `control`, `deterministic`, `settings`, `trials`


def means(parts: Sequence[Part], trials: Sequence[SeedScores]) -> dict[str, Estimate]:
    """Average over seeds, then folds, then the datasets that have the score."""
    found = {}
    for score in SCORES:
        cells = defaultdict(list)
        for trial in trials:
            if score in trial.scores:
                cells[_cell(parts[trial.part or 0])].append(trial)
        if not cells:
            continue
        folds = {dataset: sum(dataset == other for other, _ in cells) for dataset, _ in cells}
        weighted = [
            (trial, 1 / (len(folds) * folds[dataset] * len(seeds)))
            for (dataset, _), seeds in cells.items()
            for trial in seeds
        ]
        errors = [weight * t.errors[score] for t, weight in weighted if score in t.errors]
        mean = math.fsum(weight * trial.scores[score] for trial, weight in weighted)
        found[score] = Estimate(mean=mean, error=math.hypot(*errors) if errors else None)
    return found


def name_of(entry_id: int | None) -> str:
    """Name a row of the study. Two entries may have one method's name."""
    return RANDOM_TREES if entry_id is None else str(entry_id)


def study_of(benchmark: Benchmark, scored: Sequence[Stored]) -> Study:
    """The baseline is the first control that has converged, or else random trees."""
    parts = benchmark.parts
    chance = [{"part": at, "scores": p.chance, "converged": None} for at, p in enumerate(parts)]
    random_trees = {"id": None, "control": True, "deterministic": True, "trials": chance}
    every = [_entry(parts, each) for each in (*scored, random_trees)]
    controls = [entry for entry in every if entry.is_control]
    joined = Joined(
        sources={},
        protocol=protocol_named(benchmark.protocol),
        departures=(),
        cells={_cell(part): _facts(part) for part in parts},
        entries={entry.name: entry for entry in every},
        notes=[],
    )
    sound = (c for c in controls if all(t.converged is not False for (t, *_) in c.trials.values()))
    return Study(joined, next(sound).name)


def compared(study: Study, first: int, second: int) -> dict[str, Difference]:
    """Give each score's difference, as `rovebench report --versus` the second gives one."""
    found = {}
    for score in SCORES:
        scores, names = study.all_of(score), [name_of(first), name_of(second)]
        if score == study.score:
            scores, names = study.paired, [*map(study.tested_as, names)]
        gap = scores.versus(names[1]).get(names[0]) or scores.difference(*names)
        if shown := difference(study, score, gap):
            found[score] = shown
    # A tree that did not converge in any fold leaves nothing to test.
    if study.score not in found:
        gap = study.all_of(study.score).difference(name_of(first), name_of(second))
        found[study.score] = Difference(estimate=Estimate(mean=gap.difference or 0), better="tied")
    return found


def difference(study: Study, score: str, found: paired.Difference | None) -> Difference | None:
    if found is None or found.difference is None:
        return None
    estimate = Estimate(mean=found.difference)
    if found.low is not None and found.high is not None:
        most = study.most(score)
        estimate.low, estimate.high = max(found.low, -most), min(found.high, most)
    better: Literal["first", "second", "tied"] = "tied"
    if found.significant:
        better = "first" if (found.difference < 0) == (score in LOWER_IS_BETTER) else "second"
    return Difference(estimate=estimate, better=better, p_value=found.p_value)


def _cell(part: Part) -> paired.Cell:
    return part.dataset, part.fold


def _facts(part: Part) -> DatasetFacts:
    return DatasetFacts(
        **part.model_dump(include={"fold", "folds", "fingerprint", "simulated", "species"}),
        name=part.dataset,
        images=part.photos,
        splits={"test": [""] * part.species},  # their number bounds the scores
    )


def _entry(parts: Sequence[Part], stored: Stored) -> Entry:
    name = name_of(stored["id"])
    about = {"name": name, "method": name, "deterministic": stored["deterministic"]}
    about |= {"stage": "control" if stored["control"] else "final", "split": "test"}
    trials = defaultdict(list)
    for trial in stored["trials"]:
        row = ScoreRow(**about, converged=trial["converged"], **trial["scores"])
        trials[_cell(parts[trial["part"]])].append(row)
    settings = {key: value for key, value in stored.get("settings", {}).items() if key != "model"}
    if not stored["control"] and "weights" not in settings:
        settings["fitted"] = True  # as far as anyone knows
    return Entry(name, "", ScoreRow(**about), settings, SearchBudget(), dict(trials))
