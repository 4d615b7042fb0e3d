from contextlib import ExitStack

import pytest

from rovebench_service.jobs.workers import Workers
from tests.servers import wait_for
from tests.services.common.handlers import act
from tests.services.replicas import is_running


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


@pytest.fixture
def working(new_queue):
    def start(**settings):
        queue = new_queue(**settings)
        stack.enter_context(Workers(queue, act, preload=["pytest"]).running())
        return queue

    with ExitStack() as stack:
        yield start


def ended(queue, job):
    return wait_for(lambda: (now := queue.job(job.id)).has_ended and now)


def pids(note):
    return wait_for(lambda: [int(pid) for pid in note.read_text().split()])


def none_runs(note):
    return not any(map(is_running, pids(note)))


def test_each_kind_of_ending(working, tmp_path):
    queue = working(job_attempts=2)
    payloads = ["echo", "refuse", "fail", "raise", f"die {tmp_path}/pids"]
    jobs = [ended(queue, job) for job in [queue.submit(text.encode()) for text in payloads]]
    assert [(job.cause, job.attempts, job.error) for job in jobs] == [
        (None, 1, None),
        ("input", 1, r"The name 'a\0\ud800' is bad."),
        ("error", 1, "It cannot be done."),
        ("error", 2, "It raised KeyError. The service's log has the details."),
        ("error", 2, "Its process died with code -9. It may lack memory."),
    ]
    assert (queue.result(jobs[0].id), jobs[0].warnings) == (b"ECHO", ["Mind the gap."])
    wait_for(lambda: none_runs(tmp_path / "pids"), 20)


def test_a_job_over_time_is_killed_with_its_children_and_the_next_waits_its_turn(working, tmp_path):
    queue = working(job_seconds=3, concurrent_jobs=1, lease_seconds=10)
    jobs = queue.submit(f"spin {tmp_path}/pids".encode()), queue.submit(b"echo")
    slow, following = (ended(queue, job) for job in jobs)
    assert (slow.cause, slow.attempts) == ("time_limit", 1)
    assert following.started >= slow.ended
    wait_for(lambda: none_runs(tmp_path / "pids"), 20)


def test_a_replica_that_stops_hands_its_job_back(new_queue, tmp_path):
    queue = new_queue()
    job = queue.submit(f"spin {tmp_path}/pids".encode())
    with Workers(queue, act).running():
        pids(tmp_path / "pids")
    assert (queue.job(job.id).state, queue.job(job.id).attempts) == ("queued", 0)
    wait_for(lambda: none_runs(tmp_path / "pids"), 20)
