import pickle

import pytest

from rovebench.errors import InputError
from rovebench.storage import Storage, local_copy
from tests.servers import s3_client


@pytest.fixture
def bucket(s3, monkeypatch, request):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    return f"s3://lab/{request.node.originalname}"


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def storage(request, tmp_path):
    return Storage(
        request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "a")
    )


def test_a_folder_comes_back_as_it_went(storage, tmp_path):
    files = {"Aüs bus/#1 (50%).jpg": b"one", "tree.gz": b"not gzip", "empty": b""}
    for name, content in files.items():
        (Storage(str(tmp_path / "from")) / name).write(content)
    assert not storage.exists()
    storage.upload(tmp_path / "from")
    elsewhere = pickle.loads(pickle.dumps(storage))
    assert {name: (elsewhere / name).read() for name in elsewhere.files()} == files
    elsewhere.download(tmp_path / "to")
    assert {name: (tmp_path / "to" / name).read_bytes() for name in files} == files
    storage.remove()
    assert not storage.files()


def test_a_dataset_is_copied_once_and_again_when_it_changes(bucket, s3):
    key = bucket.removeprefix("s3://lab/")
    for name in ("moths/a/1.jpg", "moths2/a/1.jpg"):
        s3_client(s3).put_object(Bucket="lab", Key=f"{key}/{name}", Body=b"one")
    first = local_copy(f"{bucket}/moths/")
    assert (first.name, [path.name for path in first.rglob("*.jpg")]) == ("moths", ["1.jpg"])
    assert local_copy(f"{bucket}/moths") == first
    s3_client(s3).put_object(Bucket="lab", Key=f"{key}/moths/a/1.jpg", Body=b"other")
    assert (local_copy(f"{bucket}/moths") / "a/1.jpg").read_bytes() == b"other"


def test_a_missing_dataset_is_named(bucket):
    with pytest.raises(InputError, match=f"no files under {bucket}/typo"):
        local_copy(f"{bucket}/typo")
