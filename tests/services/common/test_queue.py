from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from rovebench_service.jobs.job import Outcome, UnavailableError

CRASH = Outcome(error="It died.", cause="error", retry=True)


def run_sql(database, statement):
    with database.engine.begin() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


def let_leases_run_out(database):
    run_sql(database, "UPDATE phylogeny_jobs SET lease_ends = lease_ends - 31")


def test_requests_that_race_make_one_job_each_and_workers_that_race_take_each_once(new_queue):
    queue = new_queue()
    payloads = [b"%d" % (number // 4) for number in range(80)]
    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(queue.submit, payloads))
        claims = list(filter(None, pool.map(lambda _: queue.claim(), range(40))))
    submitted = {(job.id, payload) for job, payload in zip(jobs, payloads, strict=True)}
    assert len(submitted) == 20
    assert sorted((claim.task.id, claim.task.payload) for claim in claims) == sorted(submitted)


def test_a_lapsed_lease_passes_on_and_its_old_holder_can_store_nothing(new_queue, database):
    endings = []
    queue = new_queue(on_end=lambda _connection, job, result: endings.append((job.state, result)))
    job = queue.submit(b"work")
    first = queue.claim()
    let_leases_run_out(database)
    assert queue.renew(first)
    assert queue.claim() is None

    let_leases_run_out(database)
    second = queue.claim()
    assert (second.task, second.attempt) == (first.task, 2)
    assert not queue.renew(first)
    assert not queue.finish(first, Outcome(b"late"))
    assert queue.finish(second, Outcome(b"done"))
    assert not queue.finish(second, Outcome(b"again"))
    assert endings == [("succeeded", b"done")]
    assert queue.result(job.id) == b"done"
    assert queue.submit(b"work").id == job.id
    assert queue.cancel(job.id).state == "succeeded"
    assert queue.claim() is None


def test_attempts_are_bounded_but_a_job_handed_back_costs_none(new_queue, database):
    queue = new_queue(job_attempts=2)
    job = queue.submit(b"poison")
    queue.release(queue.claim())
    queue.finish(queue.claim(), CRASH)
    assert queue.claim().attempt == 2
    queue.tidy()
    assert queue.job(job.id).state == "running"
    let_leases_run_out(database)
    assert queue.claim() is None
    queue.tidy()
    assert (queue.job(job.id).state, queue.job(job.id).cause) == ("failed", "error")


def test_a_cancelled_job_stays_so_and_may_be_asked_for_again(new_queue):
    queue = new_queue()
    running, waiting = queue.submit(b"1"), queue.submit(b"2")
    claim = queue.claim()
    assert {queue.cancel(job.id).state for job in (running, waiting)} == {"cancelled"}
    assert not queue.finish(claim, Outcome(b"late"))
    assert queue.claim() is None
    assert queue.submit(b"1").id != running.id


def test_a_job_begins_and_ends_with_the_callers_transaction(new_queue, database):
    queue = new_queue(on_end=lambda *_: 1 / 0)
    with database.engine.connect() as connection:
        queue.submit(b"rolled back", connection=connection)
    assert queue.claim() is None
    job = queue.submit(b"work")
    with pytest.raises(ZeroDivisionError):
        queue.finish(queue.claim(), Outcome(b"done"))
    assert (queue.job(job.id).state, queue.result(job.id)) == ("running", None)


def test_a_full_queue_refuses_new_jobs_and_only_old_ended_ones_are_forgotten(new_queue, database):
    queue = new_queue(max_waiting_jobs=3, keep_jobs_days=1)
    old, recent, waiting = map(queue.submit, (b"old", b"recent", b"waiting"))
    with pytest.raises(UnavailableError, match="limit of 3 waiting"):
        queue.submit(b"one more")
    assert queue.submit(b"old").id == old.id

    run_sql(database, f"UPDATE phylogeny_jobs SET created = 1 WHERE id = '{old.id}'")
    run_sql(database, f"UPDATE phylogeny_jobs SET created = 2 WHERE id = '{recent.id}'")
    for _ in range(2):
        queue.finish(queue.claim(), Outcome(b"done"))
        run_sql(database, "UPDATE phylogeny_jobs SET ended = ended - 50000")
    queue.tidy()
    assert queue.job(old.id) is None
    kept = set(run_sql(database, "SELECT job, role FROM phylogeny_jobs_data"))
    assert kept == {(recent.id, "result"), (waiting.id, "payload")}
