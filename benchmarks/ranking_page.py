"""The ranking page with 1,000 entries, from a real leaderboard server.

    python -m benchmarks.ranking_page

It runs on SQLite, and on PostgreSQL too if `initdb` is on the PATH. One client asks for each page
in turn, and unpacks it. The baseline is the same page as a plain file from Python's http.server.
"""

import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx
import numpy as np

from rovebench_leaderboard.benchmarks import mark_changed
from rovebench_leaderboard.tables import SCHEMA
from rovebench_service.database import open_engine
from tests.postgres import postgres_server
from tests.servers import free_ports, running, wait_for
from tests.services.leaderboard.filling import fill
from tests.services.replicas import migrated, replica

ENTRIES, ROUNDS, CHANGE_EVERY = 1000, 500, 50
TARGET_MS = 100


def measure(database_url: str, folder: Path) -> bool:
    engine = open_engine(migrated(database_url, SCHEMA))
    name = fill(engine, ENTRIES)
    (port,) = free_ports(1)
    plain = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port]
    settings = {"operator_token": "operator-token-for-timing", "storage": folder}
    times = defaultdict(list)
    with (
        replica("leaderboard", folder, database_url, concurrent_jobs=0, **settings) as server,
        running(plain, folder / "plain.log"),
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        ranking, baseline = f"{server.url}/benchmarks/{name}/", f"http://127.0.0.1:{port}/page.html"
        first = client.get(ranking).raise_for_status()
        if first.text.count('<tr class="entry') != ENTRIES:
            sys.exit("The page lacks some entries.")
        (folder / "page.html").write_bytes(first.content)
        wait_for(lambda: client.get(baseline).is_success)
        for turn in range(ROUNDS):
            changed = turn % CHANGE_EVERY == 0
            if changed:
                with engine.begin() as db:
                    mark_changed(db, name)
            entry = f"{server.url}/entries/{turn + 1}/"
            for label, url in (("ranking", ranking), ("plain file", baseline), ("entry", entry)):
                started = time.perf_counter()
                client.get(url).raise_for_status()
                times[label].append(1000 * (time.perf_counter() - started))
            if changed:
                times["of those, first after a change"].append(times["ranking"][-1])
    engine.dispose()

    sizes = f"{len(first.content) / 1e3:.0f} kB, sent as {first.num_bytes_downloaded / 1e3:.0f} kB"
    print(
        f"{engine.dialect.name}: {ENTRIES} entries, {sizes}; a change every {CHANGE_EVERY} rounds"
    )
    slow = {label: np.percentile(values, 95) for label, values in times.items()}
    for label in ("ranking", "of those, first after a change", "entry", "plain file"):
        print(
            f"  {label:32} median {np.median(times[label]):6.1f} ms, p95 {slow[label]:6.1f} ms, "
            f"{slow[label] / slow['plain file']:5.1f} times the plain file's"
        )
    return slow["ranking"] < TARGET_MS


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        met = [measure(f"sqlite:///{name}/leaderboard.db", Path(name))]
        if initdb := shutil.which("initdb"):
            with postgres_server(initdb) as postgres:
                met.append(measure(postgres.new_database(), Path(name)))
    if not all(met):
        sys.exit(f"The ranking's 95th percentile is over the target of {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
