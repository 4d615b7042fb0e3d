import hashlib
import logging

import pytest

from rovebench.data.catalogue import Download
from rovebench.data.published.download import download
from rovebench.errors import InputError

CONTENT = hashlib.shake_128(b"birds").digest(10_000)
FILE = Download("http://127.0.0.1/birds.tgz", 10_000, f"md5:{hashlib.md5(CONTENT).hexdigest()}")


@pytest.fixture
def server(mirror):
    mirror.files["birds.tgz"] = CONTENT
    return mirror


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        ([], [0]),
        (["cut"] * 5, [0, 1000, 2000, 3000, 4000, 5000]),
        (["quiet cut"], [0, 1000]),
        (["cut", "no ranges"], [0, 1000]),
        ([503, 429, "cut", 503], [0, 0, 0, 1000, 1000]),
    ],
)
def test_a_download_goes_on_after_faults(server, tmp_path, faults, ranges):
    server.faults += faults
    assert download(FILE, tmp_path / "to").read_bytes() == CONTENT
    assert server.ranges == ranges
    assert [path.name for path in (tmp_path / "to").iterdir()] == ["birds.tgz"]


def test_a_later_run_resumes_and_reports_progress(server, tmp_path, caplog):
    caplog.set_level(logging.INFO, "rovebench")
    server.faults += ["cut", 503, 503, 503]
    with pytest.raises(InputError, match=r"answered 503.*from the 1,000 bytes"):
        download(FILE, tmp_path)
    assert not (tmp_path / "birds.tgz").exists()
    assert download(FILE, tmp_path).read_bytes() == CONTENT
    assert server.ranges[-1] == 1000
    assert {"birds.tgz: 10%", "birds.tgz: 100%"} <= set(caplog.messages)


def test_a_file_that_is_gone_is_asked_for_once(mirror, tmp_path):
    with pytest.raises(InputError, match=f"404.*put it in {tmp_path}"):
        download(FILE, tmp_path)
    assert mirror.ranges == [0]


@pytest.mark.parametrize("content", [b"<html>Sign in</html>", CONTENT[::-1], CONTENT * 3], ids=len)
def test_another_file_is_not_kept(server, tmp_path, content):
    server.files["birds.tgz"] = content
    with pytest.raises(InputError, match="not the published file"):
        download(FILE, tmp_path / "to")
    assert not list((tmp_path / "to").iterdir())
