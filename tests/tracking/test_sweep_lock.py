import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from rovebench.errors import InputError, RovebenchError
from rovebench.storage import Storage
from rovebench.tracking import sweep_lock as locking
from rovebench.tracking.sweep_lock import sweep_lock

HOLD = """
import sys
from rovebench.tracking import sweep_lock as locking
locking.RENEWAL_SECONDS = 0.2
with locking.sweep_lock(*sys.argv[1:]):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def bucket(s3, monkeypatch, request):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.2)
    return f"s3://lab/{request.node.originalname}"


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def storage(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "shared")


def test_a_live_sweep_keeps_others_out_and_a_dead_one_does_not(storage, tmp_path, monkeypatch):
    command = [sys.executable, "-c", HOLD, str(tmp_path / "first"), storage]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"held\n"
        with (
            pytest.raises(InputError, match=f"Another run is writing to {storage}"),
            sweep_lock(str(tmp_path / "second"), storage),
        ):
            pass
        first.kill()
    assert list(Storage(storage).files()) == [".lock"]
    monkeypatch.setattr(locking, "LEASE_SECONDS", 2)
    with sweep_lock(str(tmp_path / "second"), storage):
        (Storage(storage) / "sweep.json").write(b"{}")
    assert list(Storage(storage).files()) == ["sweep.json"]
    assert not (tmp_path / "second").exists()


def test_of_sweeps_that_start_together_one_runs(storage, tmp_path):
    start, all_have_tried = threading.Barrier(4), threading.Barrier(4)

    def runs(number):
        start.wait(60)
        try:
            with sweep_lock(str(tmp_path / str(number)), storage):
                all_have_tried.wait(120)
        except InputError:
            all_have_tried.wait(120)
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(runs, range(4))) == 1


def test_a_sweep_stops_once_its_lease_is_taken_over(bucket, tmp_path):
    lock, went_on = Storage(bucket) / ".lock", []

    def sweep():
        with sweep_lock(str(tmp_path), bucket):
            lock.write(b'{"holder": "a successor"}')
            for _ in range(600):
                threading.Event().wait(0.1)
            went_on.append(True)

    with pytest.raises(RovebenchError, match="Another run took over"):
        sweep()
    assert not went_on
    assert b"a successor" in lock.read()


def test_a_missing_bucket_is_named(bucket, tmp_path):
    with (
        pytest.raises(InputError, match="Cannot lock s3://absent/sweep"),
        sweep_lock(str(tmp_path), "s3://absent/sweep"),
    ):
        pass


def test_storage_may_be_the_out_folder_by_another_name(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with sweep_lock(str(tmp_path), str(tmp_path / "link")):
        assert (tmp_path / ".lock").exists()


def test_a_server_without_conditional_writes_still_keeps_a_second_sweep_out(
    bucket, tmp_path, monkeypatch
):
    call = BaseClient._make_api_call

    def as_an_old_server(client, operation, given):
        if {"IfMatch", "IfNoneMatch"} & set(given):
            raise ClientError({"Error": {"Code": "NotImplemented"}}, operation)
        return call(client, operation, given)

    monkeypatch.setattr(BaseClient, "_make_api_call", as_an_old_server)
    with (
        sweep_lock(str(tmp_path / "first"), bucket),
        pytest.raises(InputError, match="Another run is writing"),
        sweep_lock(str(tmp_path / "second"), bucket),
    ):
        pass
