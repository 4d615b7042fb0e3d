"""200 jobs at once on two phylogeny replicas and PostgreSQL, with one replica killed meanwhile.

    python -m benchmarks.jobs

It needs `initdb` on the PATH. Each request goes to both replicas, as a client's retry might. The
baseline infers the same trees in one process. It fails if a job is lost, stored twice or wrong.
"""

import logging
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psycopg

from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench_phylogeny.app import SCHEMA
from rovebench_phylogeny.client import PhylogenyClient
from tests.phylo.posteriors import simulated
from tests.postgres import postgres_server
from tests.servers import wait_for
from tests.services.replicas import TOKEN, Replica, migrated, plain, replica

JOBS = 200
MATRIX = simulated(12, 16)
SETTINGS = [InferenceSettings(seed=seed, moves=20_000, threads=1) for seed in range(JOBS)]


def count(service: Replica, message: str) -> int:
    return service.log.read_text().count(message)


def serve(url: str, folder: Path) -> tuple[list[str], float, list[object], int]:
    """Return the ids that requests got, the seconds, the trees, and how many jobs ended twice."""
    with ExitStack() as stack:
        doomed, survivor = replicas = [
            stack.enter_context(replica("phylogeny", folder, url, lease_seconds=5, job_threads=1))
            for _ in range(2)
        ]
        wait_for(lambda: all(count(service, "Taking jobs.") for service in replicas))
        clients = [PhylogenyClient(service.url, TOKEN) for service in replicas]
        started = time.perf_counter()
        with ThreadPoolExecutor(2 * JOBS) as pool:
            sent = [pool.submit(one.submit, MATRIX, asked) for asked in SETTINGS for one in clients]
        ids = [request.result().id for request in sent]
        wait_for(lambda: count(doomed, "Job started.") > count(doomed, "Job ended.") >= JOBS // 8)
        doomed.process.kill()
        for job_id in ids[::2]:
            clients[1].wait(job_id)
        seconds = time.perf_counter() - started
        samples = [plain(clients[1].result(job_id).trees) for job_id in ids[::2]]
    logs = doomed.log.read_text() + survivor.log.read_text()
    endings = Counter(re.findall(r'"job": "(\w+)".*"ending": "succeeded"', logs))
    if not endings:
        sys.exit("The replicas' logs name no finished job.")
    return ids, seconds, samples, sum(times > 1 for times in endings.values())


def main() -> None:
    logging.disable(logging.WARNING)  # runs this short do not converge
    with postgres_server(shutil.which("initdb")) as server, tempfile.TemporaryDirectory() as folder:
        url = migrated(server.new_database(), SCHEMA)
        ids, seconds, samples, finished_twice = serve(url, Path(folder))
        with psycopg.connect(url) as database:
            attempts = [row[0] for row in database.execute("SELECT attempts FROM phylogeny_jobs")]
            query = "SELECT count(*) FROM phylogeny_jobs_data WHERE role = 'result'"
            (results,) = database.execute(query).fetchone()

    infer_tree(MATRIX, SETTINGS[0])
    started = time.perf_counter()
    expected = [infer_tree(MATRIX, asked).trees for asked in SETTINGS]
    baseline = time.perf_counter() - started
    right = sum(one == plain(other) for one, other in zip(samples, expected, strict=True))
    resumed = sum(number > 1 for number in attempts)
    print(
        f"{len(ids)} requests made {len(attempts)} jobs; {resumed} were taken over after the kill"
    )
    print(f"{results} results stored, {finished_twice} twice, {right} equal to the baseline's")
    print(f"{seconds:.1f} s, {seconds / baseline:.2f} times the {baseline:.1f} s of one process")
    if not resumed:
        sys.exit("The kill fell between jobs, and so proves nothing. Run again.")
    if finished_twice or ids[::2] != ids[1::2] or {len(attempts), results, right} != {JOBS}:
        sys.exit("A job was lost, stored twice or wrong.")


if __name__ == "__main__":
    main()
