"""The leaderboard as its database holds it."""

from collections import Counter
from dataclasses import dataclass
from threading import Lock
from typing import Any

import sqlalchemy as sa

from rovebench.errors import InputError
from rovebench.scores.ranking import Spread, ranks
from rovebench_leaderboard.benchmarks import column_of
from rovebench_leaderboard.statistics import difference
from rovebench_leaderboard.tables import MOST_ID, benchmarks, entries
from rovebench_leaderboard.views import (
    SCORES,
    Benchmark,
    Comparison,
    Entry,
    NotFoundError,
    Ranking,
    Row,
)

_ROW_COLUMNS = [
    *(column for column in entries.c if column.name in Row.model_fields),
    *entries.c["rerun", "withdrawn", "estimates", "headline"],
]


@dataclass(frozen=True)
class _Standings:
    state: str
    rankings: dict[bool, Ranking]  # by `verified_only`
    rows: dict[int | None, Row]


class Board:
    """Ranks a benchmark once after each change to it, whichever replica made the change."""

    def __init__(self, engine: sa.Engine, mlflow_url: str | None = None) -> None:
        self._engine, self._mlflow_url = engine, mlflow_url
        self._standings: dict[str, _Standings] = {}
        self._ranking = Lock()

    def benchmarks(self) -> list[Benchmark]:
        with self._engine.connect() as db:
            names = db.scalars(sa.select(benchmarks.c.name).order_by("name")).all()
        return [self.ranking(name).benchmark for name in names]

    def ranking(self, benchmark: str, *, verified_only: bool = False) -> Ranking:
        with self._engine.connect() as db:
            return self._current(db, benchmark).rankings[verified_only]

    def entry(self, entry_id: int) -> Entry:
        return self._entry(entry_id)[0]

    def compare(self, first: int, second: int) -> Comparison:
        (one, ones), (other, others) = self._entry(first), self._entry(second)
        if one.benchmark.name != other.benchmark.name:
            raise InputError(
                f"Entries {first} and {second} are on different benchmarks. Choose two of one."
            )
        for entry in (one, other):
            if entry.status != "scored":
                raise InputError(f"Entry {entry.id} has no scores to compare. {entry.unranked}")
        differences = {
            name: difference(name, Spread(**ones[name]), Spread(**others[name])) for name in SCORES
        }
        return Comparison(first=one, second=other, differences=differences)

    def _entry(self, entry_id: int) -> tuple[Entry, dict[str, Any]]:
        with self._engine.connect() as db:
            stored = stored_entry(db, entry_id)
            standings = self._current(db, stored.benchmark)
        # The standings are read later, and so may already have its scores or lack its row.
        listed = standings.rows.get(entry_id)
        row = _row(stored._mapping, listed.submitter_entries if listed else 0)
        if listed and not row.unranked:
            row.rank, row.tied = listed.rank, listed.tied
        benchmark, seeds = standings.rankings[False].benchmark, stored.per_seed or []
        order = sorted(range(len(seeds)), key=lambda n: seeds[n]["scores"][benchmark.headline])
        link = None
        if self._mlflow_url and stored.mlflow:
            page = "#/experiments/{experiment_id}/runs/{run_id}".format(**stored.mlflow)
            link = f"{self._mlflow_url.rstrip('/')}/{page}"
        entry = Entry(
            **dict(row),
            benchmark=benchmark,
            description=stored.description,
            settings=stored.settings,
            per_seed=seeds,
            typical_seed=order[len(order) // 2] if order else None,
            self_reported=(stored.self_reported or {}).get("estimates"),
            mlflow=stored.mlflow,
            mlflow_url=link,
        )
        return entry, stored.spreads

    def _current(self, db: sa.Connection, name: str) -> _Standings:
        state = column_of(db, name, benchmarks.c.state)
        with self._ranking:
            if name not in self._standings or self._standings[name].state != state:
                self._standings[name] = _standings(db, name)
            return self._standings[name]


def stored_entry(db: sa.Connection, entry_id: int, *, withdrawn_too: bool = False) -> sa.Row[Any]:
    is_id = 0 < entry_id <= MOST_ID
    row = db.execute(entries.select().where(entries.c.id == entry_id)).first() if is_id else None
    if row is None:
        raise NotFoundError(f"There is no entry {entry_id}.")
    if row.withdrawn and not withdrawn_too:
        raise NotFoundError(f"Entry {entry_id} was withdrawn.")
    return row


def _standings(db: sa.Connection, name: str) -> _Standings:
    about = db.execute(benchmarks.select().where(benchmarks.c.name == name)).one()
    query = sa.select(*_ROW_COLUMNS).where(entries.c.benchmark == name).order_by("id")
    stored = db.execute(query).mappings().all()
    made = Counter(row["submitter"] for row in stored if not row["control"])
    shown = [row for row in stored if not row["withdrawn"]]
    rows = [_row(row, made[row["submitter"]]) for row in shown]
    spreads = {row["id"]: Spread(**row["headline"]) for row in shown if row["headline"]}

    methods = [row for row in rows if not row.control]
    benchmark = Benchmark(**about.summary | {"entries": len(methods)})
    controls = [*(row for row in rows if row.control), _random_trees(benchmark, about.chance)]

    def ranking(verified_only: bool) -> Ranking:
        wanted = [row for row in methods if row.verified or not verified_only]
        # Both protocols' headlines are costs.
        costs = {row.id: spreads[row.id] for row in wanted if not row.unranked}
        places = ranks(list(costs.values()), about.chance[benchmark.headline])
        placed = zip((row for row in wanted if row.id in costs), places, strict=True)
        best_first = sorted(placed, key=lambda pair: (pair[1], costs[pair[0].id].mean))
        sharing = Counter(places)
        return Ranking(
            benchmark=benchmark,
            verified_only=verified_only,
            ranked=[
                row.model_copy(update={"rank": place, "tied": sharing[place] > 1})
                for row, place in best_first
            ],
            controls=controls,
            unranked=[row for row in wanted if row.unranked],
        )

    rankings = {verified_only: ranking(verified_only) for verified_only in (False, True)}
    return _Standings(about.state, rankings, {r.id: r for r in rows + rankings[False].ranked})


def _row(stored: sa.RowMapping, made: int) -> Row:
    derived = {
        "submitter_entries": made,
        "verified": (stored["rerun"] or stored["control"]) and stored["status"] == "scored",
        "control": "untrained backbone" if stored["control"] else None,
        "scores": stored["estimates"] or {},
        "rank": None,
        "tied": False,
    }
    return Row.model_validate({**stored, **derived})


def _random_trees(benchmark: Benchmark, chance: dict[str, float]) -> Row:
    return Row.model_validate(
        dict.fromkeys(("id", "rank", "unranked"))
        | dict.fromkeys(("backbone", "pretraining", "code_url", "submitter"), "")
        | dict.fromkeys(("method", "control"), "random trees")
        | {"submitter_entries": 0, "seeds": 0, "verified": True, "deterministic": True}
        | {"status": "scored", "tied": False, "created": benchmark.created}
        | {"scores": {name: {"mean": mean} for name, mean in chance.items()}}
    )
