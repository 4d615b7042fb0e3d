import os
from contextlib import ExitStack

import httpx
import psutil
import pytest

from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench_phylogeny.app import SCHEMA
from rovebench_phylogeny.client import PhylogenyClient
from tests.phylo.posteriors import simulated
from tests.servers import wait_for
from tests.services.replicas import TOKEN, is_running, migrated, plain, replica


@pytest.mark.slow
def test_another_replica_finishes_the_job_of_one_that_is_killed(
    database_url, rb, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", rb.path)
    migrated(database_url, SCHEMA)
    matrix, native = simulated(12, 3), InferenceSettings(moves=4000)
    settings = {"concurrent_jobs": 1, "job_threads": 1, "lease_seconds": 3}
    with ExitStack() as stack:
        doomed = stack.enter_context(replica("phylogeny", tmp_path, database_url, **settings))
        client = PhylogenyClient(doomed.url, TOKEN)
        running, waiting = client.submit(matrix, rb.SETTINGS), client.submit(matrix, native)
        wait_for(rb.running)
        family = psutil.Process(doomed.process.pid).children(recursive=True)
        assert set(rb.running()) < {process.pid for process in family}
        doomed.process.kill()  # it alone: what it has started must end by itself
        wait_for(lambda: not any(is_running(process.pid) for process in family), 30)

        rb.release()
        heir = stack.enter_context(replica("phylogeny", tmp_path, database_url, **settings))
        client = PhylogenyClient(heir.url, TOKEN)
        assert client.submit(matrix, rb.SETTINGS).id == running.id
        assert [client.wait(job.id).attempts for job in (running, waiting)] == [2, 1]
        for asked in (rb.SETTINGS, native):
            assert plain(client.infer_tree(matrix, asked)) == plain(infer_tree(matrix, asked))

        family = psutil.Process(heir.process.pid).children(recursive=True)
        heir.process.terminate()
        assert heir.process.wait(60) == os.EX_OK
        wait_for(lambda: not any(is_running(process.pid) for process in family), 30)


def test_a_job_that_ends_while_the_database_is_down_is_kept(phylogeny_replica, postgres, rb):
    client = PhylogenyClient(phylogeny_replica.url, TOKEN)
    job = client.submit(simulated(12, 4), rb.SETTINGS)
    wait_for(lambda: len(rb.running()) == 2)
    postgres.stop()
    try:
        assert httpx.get(f"{client.url}/readyz").status_code == 503
        assert httpx.get(f"{client.url}/healthz").status_code == 200
        service = psutil.Process(phylogeny_replica.process.pid)
        job_process = psutil.Process(rb.running()[0]).parent()
        assert job_process in service.children(recursive=True)
        rb.release()
        wait_for(lambda: not is_running(job_process.pid))
    finally:
        postgres.start()
    assert client.wait(job.id).attempts == 1
    assert len(client.result(job.id).trees) == 200
