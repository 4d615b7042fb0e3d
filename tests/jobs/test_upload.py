import shutil

import pytest

from rovebench.data.opening import read_dataset
from rovebench.errors import InputError
from rovebench.storage import Storage, local_copy
from rovebench.workflows.sweep.config import SweepConfig
from rovebench_ray.submission.upload import dataset_upload
from tests.data.releases import install_tiny


@pytest.fixture
def photos(tiny_photos, tmp_path):
    return shutil.copytree(tiny_photos, tmp_path / "moths #1 (%41) é")


def planned(data, storage, **settings):
    return dataset_upload(SweepConfig(data=str(data), out="unused", **settings), str(data), storage)


def assert_same(copy, original):
    copy, original = read_dataset(copy), read_dataset(original)
    for field in ("fingerprint", "photos", "genera", "flip", "simulated"):
        assert getattr(copy, field) == getattr(original, field)


def test_a_dataset_goes_to_s3_once_wherever_it_lies(photos, s3, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    storage = Storage("s3://lab/once")
    first = planned(photos, storage)
    first.send()
    assert_same(local_copy(str(first.place)), photos)

    moved = photos.rename(photos.with_name("renamed"))
    (moved / ".DS_Store").touch()
    (moved / "private notes.docx").touch()
    again = planned(moved, storage, split_seed=1)
    assert (str(again.place), again.missing) == (str(first.place), {})

    lost = read_dataset(moved).photos[0].id
    storage.filesystem.delete_file((first.place / lost).root)
    assert list(planned(moved, storage).missing) == [lost]


def test_the_bucket_can_have_other_keys_than_the_users_aws_account(s3, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL"):
        monkeypatch.setenv(f"ROVEBENCH_S3_{name}", s3[f"AWS_{name}"])
        monkeypatch.setenv(f"AWS_{name}", f"{s3[f'AWS_{name}']}/other")
    assert Storage("s3://lab/ready").read() == b"yes"


def test_any_change_of_content_is_another_dataset(photos, tmp_path):
    photo, tree = photos / read_dataset(photos).photos[0].id, photos / "phylogeny.nwk"
    changes = [
        lambda: None,
        lambda: photo.write_bytes(photo.read_bytes() + b"\0"),
        lambda: photo.rename(photo.with_stem("other")),  # a submission names photos by path
        tree.unlink,
    ]
    places = set()
    for change in changes:
        change()
        places.add(str(planned(photos, Storage(str(tmp_path / "storage"))).place))
    assert len(places) == len(changes)


def test_a_manifest_of_any_name_with_this_machines_paths_works_elsewhere(photos, tmp_path):
    rows = [f"{photos / photo.id};{photo.species}" for photo in read_dataset(photos).photos[3:]]
    manifest = photos / "chosen.txt"
    manifest.write_text("\n".join(["My moths", "File;Species", *rows]), "utf-8")
    upload = planned(manifest, Storage(str(tmp_path / "storage")))
    upload.send()
    assert_same(str(upload.place), manifest)
    assert len(read_dataset(str(upload.place)).photos) == len(rows)


def test_a_published_dataset_goes_up_with_its_split_and_tree(tmp_path, monkeypatch):
    monkeypatch.setenv("ROVEBENCH_CACHE", str(tmp_path / "cache"))
    install_tiny("rove-tree-11", tmp_path)
    upload = planned("rove-tree-11", Storage(str(tmp_path / "storage")))
    upload.send()
    assert_same(str(upload.place), "rove-tree-11")


def test_photos_outside_the_manifests_folder_are_refused(photos, tmp_path):
    rows = [f"{photos / photo.id},{photo.species}" for photo in read_dataset(photos).photos]
    (manifest := tmp_path / "lists" / "all.csv").parent.mkdir()
    manifest.write_text("\n".join(["path,species", *rows]), "utf-8")
    with pytest.raises(InputError, match="outside its folder"):
        planned(manifest, Storage(str(tmp_path / "storage")))


def test_a_damaged_or_changing_photo_is_named(photos, tmp_path):
    storage, photo = Storage(str(tmp_path / "storage")), read_dataset(photos).photos[0].id
    upload = planned(photos, storage)
    (photos / photo).write_text("not a photo")
    with pytest.raises(InputError, match=f"{photo} changed during the upload"):
        upload.send()
    with pytest.raises(InputError, match=photo):
        planned(photos, storage)
    assert photo not in planned(photos, storage, skip_unreadable=True).missing


@pytest.mark.parametrize(("flags", "code"), [([], 2), (["--no-upload"], 0)])
def test_nothing_is_uploaded_to_a_place_that_the_user_did_not_name(cli, sweep_file, flags, code):
    file = sweep_file("storage: s3://lab/results", data="/mnt/shared/photos")
    outcome = cli("job", "submit", file, "--dry-run", *flags)
    assert outcome.code == code
    assert ("set ROVEBENCH_STORAGE" in outcome.stderr) == bool(code)
    assert ("data: /mnt/shared/photos" in outcome.stdout) != bool(code)
