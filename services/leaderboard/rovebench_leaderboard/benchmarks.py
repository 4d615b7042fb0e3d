"""Registering benchmarks, and finding them."""

import re
import uuid
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rovebench.errors import InputError, listing
from rovebench.names import spelling_key
from rovebench.phylo.io.tree_files import format_newick
from rovebench.protocols import protocol_named
from rovebench_leaderboard.forms import NAME_PATTERN, Definition
from rovebench_leaderboard.scoring import Scorer
from rovebench_leaderboard.tables import benchmarks, definitions
from rovebench_leaderboard.views import Benchmark, NotFoundError


def register(engine: sa.Engine, definition: Definition) -> None:
    """Add the benchmark. The same definition a second time changes nothing."""
    _check_splits(definition)
    scorer, name = Scorer(definition), definition.name
    summary = Benchmark(
        **definition.model_dump(exclude={"photos", "reference"}),
        headline=protocol_named(definition.protocol).headline,
        photos=len(definition.photos),
        species=len({photo.species for photo in definition.photos}),
        leaves=len(scorer.reference.taxa),
        reference=format_newick(scorer.reference),
        entries=0,
        created=datetime.now(UTC),
    )
    row = {"summary": summary.model_dump(mode="json"), "chance": scorer.chance}
    try:
        with engine.begin() as db:
            db.execute(benchmarks.insert().values(name=name, state=uuid.uuid4().hex, **row))
            content = definition.model_dump_json()
            db.execute(definitions.insert().values(benchmark=name, content=content))
    except sa.exc.IntegrityError:
        stored = definition_of(engine, name)
        if changed := [field for field, value in definition if value != getattr(stored, field)]:
            raise InputError(
                f"The benchmark {name} exists, with another {listing(changed)}. A benchmark "
                "never changes: give this one another name."
            ) from None


def _check_splits(definition: Definition) -> None:
    split_of: dict[str, str] = {}
    for split, names in definition.splits.items():
        for name in names:
            if (other := split_of.setdefault(spelling_key(name), split)) != split:
                raise InputError(f"{name} is in the splits {other} and {split}. Keep it in one.")


def definition_of(engine: sa.Engine, name: str) -> Definition:
    return Definition.model_validate_json(definition_json(engine, name))


def definition_json(engine: sa.Engine, name: str) -> str:
    with engine.connect() as db:
        column_of(db, name, benchmarks.c.name)
        content = db.execute(
            sa.select(definitions.c.content).where(definitions.c.benchmark == name)
        )
        return content.scalar_one()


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
