"""Registering benchmarks, and finding them."""

import re
import uuid
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rovebench.errors import InputError, listing
from rovebench.files import naming
from rovebench.names import spelling_key
from rovebench.phylo.io.tree_files import format_newick
from rovebench.protocols import protocol_named
from rovebench_leaderboard.forms import NAME_PATTERN, Definition, Fold, Suite
from rovebench_leaderboard.scoring import Scorer
from rovebench_leaderboard.suites import means
from rovebench_leaderboard.tables import benchmarks, definitions
from rovebench_leaderboard.views import Benchmark, NotFoundError, Part, SeedScores


def register(engine: sa.Engine, definition: Definition | Suite) -> None:
    """Add the benchmark. The same definition a second time changes nothing."""
    name = definition.name
    summary, chance = _suite(definition) if isinstance(definition, Suite) else _single(definition)
    row = {"summary": summary.model_dump(mode="json"), "chance": chance}
    try:
        with engine.begin() as db:
            db.execute(benchmarks.insert().values(name=name, state=uuid.uuid4().hex, **row))
            content = definition.model_dump_json()
            db.execute(definitions.insert().values(benchmark=name, content=content))
    except sa.exc.IntegrityError:
        if changed := _changed(definition_of(engine, name), definition):
            raise InputError(
                f"The benchmark {name} exists, with another {listing(changed)}. A benchmark "
                "never changes: give this one another name."
            ) from None


def _changed(old: Definition | Suite, new: Definition | Suite) -> list[str]:
    olds, news = (each.parts if isinstance(each, Suite) else [each] for each in (old, new))
    if len(olds) != len(news):
        return ["number of datasets or folds"]
    pairs = zip(olds, news, strict=True)
    return list({name: 0 for a, b in pairs for name, value in b if value != getattr(a, name)})


def _single(definition: Definition) -> tuple[Benchmark, dict[str, float]]:
    protocol = protocol_named(definition.protocol)
    if protocol.has_folds and not isinstance(definition, Fold):
        raise InputError(f"{protocol.name} tests every fold. Register them all, at /v1/suites.")
    _check_splits(definition)
    scorer = Scorer(definition)
    summary = Benchmark(
        **definition.model_dump(exclude={"photos", "reference"}),
        headline=protocol.headline,
        photos=len(definition.photos),
        species=len({photo.species for photo in definition.photos}),
        leaves=len(scorer.reference.taxa),
        reference=format_newick(scorer.reference),
        entries=0,
        created=datetime.now(UTC),
    )
    return summary, scorer.chance


def _suite(suite: Suite) -> tuple[Benchmark, dict[str, float]]:
    parts = []
    for fold in suite.parts:
        with naming(fold.label):
            summary, chance = _single(fold)
        parts.append(Part(**dict(summary), fold=fold.fold, folds=fold.folds, chance=chance))
    whole = {n: sum(getattr(part, n) for part in parts) for n in ("photos", "species", "leaves")}
    whole |= {"dataset": ", ".join(dict.fromkeys(part.dataset for part in parts)), "parts": parts}
    whole |= {"simulated": any(part.simulated for part in parts), "reference": "", "resamples": 0}
    random_trees = [
        SeedScores(name="", scores=part.chance, converged=True, tree="", part=at)
        for at, part in enumerate(parts)
    ]
    chance = {name: found.mean for name, found in means(parts, random_trees).items()}
    return summary.model_copy(update=whole | {"fingerprint": suite.fingerprint}), chance


def _check_splits(definition: Definition) -> None:
    split_of: dict[str, str] = {}
    for split, names in definition.splits.items():
        for name in names:
            if (other := split_of.setdefault(spelling_key(name), split)) != split:
                raise InputError(f"{name} is in the splits {other} and {split}. Keep it in one.")


def definition_of(engine: sa.Engine, name: str) -> Definition | Suite:
    kind, content = _stored(engine, name)
    return kind.model_validate_json(content)


def definition_json(engine: sa.Engine, name: str, wanted: type[Definition | Suite]) -> str:
    kind, content = _stored(engine, name)
    if kind is not wanted:
        what, route = ("a suite", "suite") if kind is Suite else ("no suite", "definition")
        raise InputError(f"{name} is {what}. Ask for /v1/benchmarks/{name}/{route}.")
    return content


def _stored(engine: sa.Engine, name: str) -> tuple[type[Definition | Suite], str]:
    with engine.connect() as db:
        kind = Suite if column_of(db, name, benchmarks.c.summary).get("parts") else Definition
        content = sa.select(definitions.c.content).where(definitions.c.benchmark == name)
        return kind, db.execute(content).scalar_one()


def column_of(db: sa.Connection, name: str, column: sa.Column[Any]) -> Any:
    is_name = re.fullmatch(NAME_PATTERN, name)
    if is_name and (row := db.execute(sa.select(column).where(benchmarks.c.name == name)).first()):
        return row[0]
    names = listing(db.scalars(sa.select(benchmarks.c.name).order_by("name")))
    known = f"The benchmarks are {names}." if names else "None is registered yet."
    raise NotFoundError(f"There is no benchmark {name[:80]!r}. {known}")


def mark_changed(db: sa.Connection, name: str) -> None:
    """Outdate every replica's ranking, and hold off other writers until the transaction ends."""
    db.execute(benchmarks.update().where(benchmarks.c.name == name).values(state=uuid.uuid4().hex))
