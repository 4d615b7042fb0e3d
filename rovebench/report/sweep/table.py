"""The paper's Table 4 for a sweep: each method's mean and interval over seeds, and the controls."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rovebench.data.dataset import Split
from rovebench.protocols import protocol_named
from rovebench.report.sweep.published import PUBLISHED_NOTE, published_figure
from rovebench.scores.ranking import Spread, beat_chance, ranks
from rovebench.scores.seeds import Interval, mean_interval
from rovebench.tracking.results import RANDOM_TREES, Results, ScoreRow

NOT_TESTED = "not tested"


class Column(NamedTuple):
    score: str
    title: str
    scale: int
    decimals: int

    def text(self, interval: Interval | None) -> str:
        if interval is None:
            return ""
        values = [value for value in interval if value is not None]
        return " ± ".join(f"{self.scale * value:.{self.decimals}f}" for value in values)


_OF_EMBEDDINGS = (Column("recall_at_1", "R@1 %", 100, 1), Column("nmi", "NMI %", 100, 1))
_OF_SPECIMENS = Column("recall_at_1_other_specimens", "R@1 %, other specimens", 100, 1)
_OF_TREES = {
    "relative_align": (
        Column("align", "Align", 1, 2),
        Column("relative_align", "Relative align", 1, 3),
    ),
    "align_paper": (
        Column("relative_align", "Relative align", 1, 3),
        Column("align_paper", "Align (paper)", 1, 2),
    ),
}
_WITHOUT_TREE = (Column("map_at_r", "MAP@R %", 100, 1),)


@dataclass(frozen=True)
class MethodRow:
    name: str
    control: bool
    seeds: int | None  # None if no seed changes it
    converged: bool
    rank: str  # "=" in front marks a tie; NOT_TESTED for one seed; empty if unranked
    scores: Mapping[str, Interval]


@dataclass(frozen=True)
class ResultTable:
    split: Split
    columns: tuple[Column, ...]  # the last is the headline, which rows are ranked by
    rows: tuple[MethodRow, ...]
    published: str | None  # the paper's table that stands beside it
    near_chance: tuple[str, ...]  # the ranked methods that are not shown to beat random trees

    @property
    def header(self) -> list[str]:
        return [title for c in self.columns for title in (c.title, "Paper")[: self._width(c)]]

    def cells(self, row: MethodRow) -> list[str]:
        def both(column: Column) -> tuple[str, str]:
            paper = published_figure(self.published, row.name, self.split, column.score)
            return column.text(row.scores.get(column.score)), paper

        return [text for column in self.columns for text in both(column)[: self._width(column)]]

    def _width(self, column: Column) -> int:
        return 2 if self.published and column.score in ("nmi", "align_paper") else 1

    @property
    def title(self) -> str:
        return "Test" if self.split == "test" else "Validation"

    @property
    def lower_is_better(self) -> bool:
        return self.columns[-1] not in _WITHOUT_TREE


def values_of(runs: Sequence[ScoreRow], score: str) -> list[float]:
    return [value for run in runs if (value := run.score(score)) is not None]


def result_table(results: Results, split: Split) -> ResultTable:
    groups = results.by_name(split)
    has_tree = any(values_of(runs, "align") for runs in groups.values())
    last = _OF_TREES[protocol_named(results.protocol).headline] if has_tree else _WITHOUT_TREE
    columns, headline = (*_OF_EMBEDDINGS, *last), last[-1].score
    if any(values_of(runs, _OF_SPECIMENS.score) for runs in groups.values()):
        columns = (columns[0], _OF_SPECIMENS, *columns[1:])

    def converged(name: str) -> bool:
        return all(run.converged is not False for run in groups[name])

    sign = 1 if has_tree else -1  # ranks are of costs
    costs = {
        name: Spread.of(
            [sign * value for value in values_of(runs, headline)],
            deterministic=runs[0].deterministic,
        )
        for name, runs in groups.items()
        if runs[0].stage == "final" and converged(name)
    }
    tested = {name: cost for name, cost in costs.items() if cost.testable}
    (chance,) = values_of(groups.get(RANDOM_TREES, []), headline) or [math.inf]
    places = dict(zip(tested, ranks([*tested.values()], chance), strict=True))

    def rank(name: str) -> str:
        if name not in places:
            return NOT_TESTED if name in costs else ""
        return f"{'=' if [*places.values()].count(places[name]) > 1 else ''}{places[name]}"

    def row(name: str) -> MethodRow:
        runs, control = groups[name], groups[name][0].stage == "control"
        found = {column.score: values_of(runs, column.score) for column in columns}
        scores = {score: mean_interval(values) for score, values in found.items() if values}
        seeds = None if control or runs[0].deterministic else len(runs)
        return MethodRow(name, control, seeds, converged(name), rank(name), scores)

    order = sorted(costs, key=lambda name: (places.get(name, math.inf), costs[name].mean))
    rows = tuple(map(row, [*order, *(name for name in groups if name not in costs)]))
    beats = zip(tested, beat_chance([*tested.values()], chance), strict=True)
    near_chance = tuple(name for name, shown in beats if not shown)
    return ResultTable(split, columns, rows, results.config.get("published"), near_chance)


def result_tables(results: Results) -> list[ResultTable]:
    """Return the table of validation, if the dataset has that split, and then of test."""
    held_out: tuple[Split, ...] = ("val", "test")
    return [result_table(results, split) for split in held_out if results.dataset.splits[split]]


def chosen_hyperparameters(results: Results) -> dict[str, str]:
    """Say which values won the search of each method that had one."""
    tried = defaultdict(set)
    for run in [*results.runs, *results.stopped, *results.failures]:
        for setting, value in run.settings.items():
            tried[run.name, setting].add(value)
    chosen = {
        run.name: ", ".join(
            f"{setting} {value:.5g}" if isinstance(value, float) else f"{setting} {value}"
            for setting, value in run.settings.items()
            if len(tried[run.name, setting]) > 1
        )
        for run in results.runs
        if run.stage == "final"
    }
    return {name: text for name, text in chosen.items() if text}


def general_caveats(results: Results) -> list[str]:
    simulated = "The specimens are simulated: these scores say nothing about real photos."
    failures = [f"Trial {row.trial} failed: {row.error}" for row in results.failures]
    return [simulated, *failures] if results.dataset.simulated else failures


def caveats(results: Results) -> list[str]:
    """List what a reader must know before trusting the tables."""
    notes = [PUBLISHED_NOTE] if results.config.get("published") else []
    if missing := results.dataset.missing_from_tree:
        notes.append(f"Not in the reference tree, and in no tree score: {', '.join(missing)}.")
    if unconverged := [row for row in [*results.runs, *results.controls] if row.converged is False]:
        notes.append(
            f"* Tree inference did not converge for {len(unconverged)} of the embedding sets, so "
            "their rows are unranked. The same command with a large --tree-moves infers the "
            "trees again."
        )
    return notes + _about_ranks(result_table(results, "test")) + general_caveats(results)


def _about_ranks(table: ResultTable) -> list[str]:
    notes = []
    if any(row.rank == NOT_TESTED for row in table.rows):
        notes.append("One seed does not show how a method varies. To rank it, run --seeds 3.")
    if any(row.seeds is None and not row.control for row in table.rows):
        notes.append(
            "No seed changes a deterministic method, so it has no interval here. Other specimens "
            "would change its scores, which a leaderboard's intervals count."
        )
    if table.near_chance:
        notes.append(
            "Not shown to beat random trees on test, and so ranked after any method that is: "
            f"{', '.join(table.near_chance)}."
        )
    return notes
