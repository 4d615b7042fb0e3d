import hashlib
import io
import stat
import tarfile
import zipfile

import pytest

from rovebench.data import archives
from rovebench.data.archives import unpack
from rovebench.errors import InputError


@pytest.fixture(params=["a.zip", "a.tgz"])
def archive(request, tmp_path):
    def write(name, content=b"photo", *, link=False):
        path = tmp_path / request.param
        if path.suffix == ".zip":
            item = zipfile.ZipInfo(name)
            item.external_attr = ((stat.S_IFLNK if link else stat.S_IFREG) | 0o4777) << 16
            with zipfile.ZipFile(path, "w") as zipped:
                zipped.writestr(item, content, zipfile.ZIP_DEFLATED)
        else:
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o4777
            entry.type = tarfile.SYMTYPE if link else tarfile.REGTYPE
            with tarfile.open(path, "w:gz") as tar:
                tar.addfile(entry, io.BytesIO(content))
        return path

    return write


@pytest.mark.parametrize("name", ["a/b.jpg", "./a/b.jpg", "a\\b.jpg"])
def test_files_come_out_plain(archive, tmp_path, name):
    unpack(archive(name), tmp_path / "to")
    assert (tmp_path / "to/a/b.jpg").read_bytes() == b"photo"
    assert not (tmp_path / "to/a/b.jpg").stat().st_mode & 0o7111


@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "C:/out", "{}/out"])
def test_no_file_leaves_the_folder(archive, tmp_path, name):
    with pytest.raises(InputError, match="leads out of its folder"):
        unpack(archive(name.format(tmp_path)), tmp_path / "to")
    assert not list(tmp_path.rglob("out"))


def test_links_depth_and_size_are_limited(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED", 1000)
    with pytest.raises(InputError, match="is a link"):
        unpack(archive("a", b"", link=True), tmp_path / "to")
    with pytest.raises(InputError, match="nests more"):
        unpack(archive("a/" * 40 + "b"), tmp_path / "to")
    with pytest.raises(InputError, match="holds over"):
        unpack(archive("zeros", bytes(1_000_000)), tmp_path / "to")
    assert not list((tmp_path / "to").iterdir())


@pytest.mark.parametrize("kept", [0, 20, 30_000])
def test_an_incomplete_archive_is_named(archive, tmp_path, kept):
    path = archive("a.jpg", hashlib.shake_128(b"").digest(60_000))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{path} cannot be unpacked.*incomplete"):
        unpack(path, tmp_path / "to")
