"""Many scored entries, with made-up scores, written straight into a leaderboard's database."""

import numpy as np

from rovebench.scores.ranking import Spread
from rovebench_leaderboard.benchmarks import mark_changed, register
from rovebench_leaderboard.jobs import scored_columns
from rovebench_leaderboard.scoring import Scores
from rovebench_leaderboard.tables import entries as entries_table
from rovebench_leaderboard.views import SCORES, SeedScores
from tests.services.leaderboard import toy


def fill(engine, entries=1000, *, name="toy", seeds=3, resamples=50):
    """Register a benchmark in a migrated database, add the entries, and return its name."""
    register(engine, toy.definition(name, resamples=resamples))
    rng = np.random.default_rng(0)
    luck = rng.normal(0, 0.02, resamples)  # what a resample does to every entry
    rows = []
    for number in range(entries):
        whole = rng.uniform(0.2, 0.8) + rng.normal(0, 0.01, seeds)
        resampled = whole[:, None] + luck + rng.normal(0, 0.01, (seeds, resamples))
        per_seed = [
            SeedScores(
                name=f"seed {seed}",
                scores=dict.fromkeys(SCORES, score),
                converged=True,
                tree=toy.TREE,
            )
            for seed, score in enumerate(whole)
        ]
        spreads = dict.fromkeys(SCORES, Spread.of(whole, resampled, deterministic=False))
        scores = Scores(per_seed=per_seed, spreads=spreads)
        rows.append(
            toy.submission(f"method {number}").model_dump(exclude={"fingerprint", "protocol"})
            | scored_columns(scores, "relative_align", deterministic=False)
            | {"benchmark": name, "submitter": f"lab {number % 40}", "created": 1.8e9 + number}
            | {"control": False, "rerun": number % 5 == 0, "withdrawn": False}
            | {"files": [], "seeds": seeds}
        )
    with engine.begin() as db:
        mark_changed(db, name)
        db.execute(entries_table.insert(), rows)
    return name
