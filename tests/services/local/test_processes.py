import os
import subprocess
import sys

import psutil
import pytest

from rovebench.errors import RovebenchError
from rovebench_service.local.processes import Children
from tests.servers import wait_for

# A server that has a worker in a session of its own, and writes down the worker's id.
WITH_WORKER = """
import pathlib, subprocess, sys, time
worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
pathlib.Path(sys.argv[1]).write_text(str(worker.pid))
time.sleep(600)
"""
PARENT = """
import os, pathlib, sys
from rovebench_service.local.processes import Children
with Children(pathlib.Path(sys.argv[1])) as children:
    children.start("server", sys.argv[2:], os.environ)
    children.wait_until(lambda: False)
"""


def ended(processes):
    return all(not each.is_running() or each.status() == "zombie" for each in processes)


def test_a_killed_parent_leaves_nothing_running(tmp_path):
    server = [sys.executable, "-c", WITH_WORKER, tmp_path / "id"]
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path, *server]) as parent:
        try:
            worker = psutil.Process(wait_for(lambda: int((tmp_path / "id").read_text())))
            family = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
    assert worker in family
    wait_for(lambda: ended(family), 60)


@pytest.mark.parametrize(
    ("script", "how"),
    [("exit 3", "exited with code 3"), ("exit 0", "code 0"), ("kill -9 $$", "ended by SIGKILL")],
)
def test_a_server_that_ends_stops_the_rest_and_shows_its_log(tmp_path, script, how):
    (tmp_path / "faulty.log").write_text("from an earlier start\n")
    with Children(tmp_path) as children:
        steady = children.start("steady", ["sleep", "600"], os.environ)
        children.start("faulty", ["sh", "-c", f"echo disk full; {script}"], os.environ)
        with pytest.raises(RovebenchError, match=rf"faulty .*{how}.*faulty\.log:\n  disk full$"):
            children.wait_until(lambda: False)
    assert steady.guard.poll() is not None


def test_a_task_may_end_but_not_fail(tmp_path):
    with Children(tmp_path) as children:
        children.finish([children.start("migration", ["true"], os.environ)])
        with pytest.raises(RovebenchError, match="second exited with code 1"):
            children.finish([children.start("second", ["false"], os.environ)])
