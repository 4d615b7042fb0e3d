import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rovebench import embeddings
from rovebench.embeddings import Embeddings, read_embeddings, write_embeddings
from rovebench.errors import InputError

VECTORS = np.arange(6, dtype=np.float32).reshape(3, 2)
LABELS = ("Aus bus", "Aus bus", "M\u00fclleria")
IDS = ("a/1.jpg", "a/2.jpg", "m/1.jpg")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "vectors.npz"


class TestRoundTrips:
    def test_our_own_file(self, tmp_path):
        path = tmp_path / "new folder" / "no suffix"
        write_embeddings(Embeddings(VECTORS, LABELS, IDS), path)
        again = read_embeddings(path)
        assert_array_equal(again.vectors, VECTORS, strict=True)
        assert (again.labels, again.ids) == (LABELS, IDS)
        with np.load(path, allow_pickle=False) as arrays:
            assert arrays["format_version"] == 1

    @pytest.mark.parametrize(
        ("labels", "names"),
        [
            (LABELS, LABELS),
            ([label.encode() for label in LABELS], LABELS),
            ([[label] for label in LABELS], LABELS),
            ([4, 4, 7], ("4", "4", "7")),
        ],
    )
    def test_a_file_made_by_other_code(self, path, labels, names):
        vectors = np.asfortranarray(VECTORS, dtype=np.float16)
        np.savez_compressed(path, embeddings=vectors, labels=labels, config=np.array({}))
        again = read_embeddings(path)
        assert_array_equal(again.vectors, VECTORS)
        assert (again.labels, again.ids) == (names, None)


class TestErrors:
    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            ({"labels": np.array(LABELS, dtype=object)}, "pickled.*dtype=str"),
            ({"labels": None, "y": LABELS}, "no array 'labels'; it holds embeddings, y"),
            ({"labels": LABELS[:2]}, "3 embeddings but 2 labels"),
            ({"labels": ["a", " ", "b"]}, "empty in rows 1"),
            ({"labels": np.asarray(["a", np.nan, None], dtype=str)}, "empty in rows 1, 2"),
            ({"labels": np.eye(3)}, "one string for each photo"),
            ({"ids": IDS[:1]}, "1 ids but 3 labels"),
            ({"embeddings": np.ones(3)}, r"shape \(3,\)"),
            ({"embeddings": VECTORS * 1j}, "real numbers"),
            ({"embeddings": VECTORS * [[1], [1], [np.nan]]}, "row 2"),
            ({"format_version": 2}, "Upgrade"),
        ],
    )
    def test_the_file_and_the_cause_are_named(self, path, change, cause):
        arrays = {"embeddings": VECTORS, "labels": LABELS} | change
        np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
        with pytest.raises(InputError, match=rf"vectors\.npz: .*{cause}"):
            read_embeddings(path)

    def test_missing_truncated_and_oversized_files(self, path, monkeypatch):
        with pytest.raises(InputError, match="No such file"):
            read_embeddings(path)
        write_embeddings(Embeddings(VECTORS, LABELS), path)
        monkeypatch.setattr(embeddings, "MAX_UNPACKED_BYTES", 100)
        with pytest.raises(InputError, match="unpacks to more"):
            read_embeddings(path)
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(InputError, match=r"not a whole \.npz"):
            read_embeddings(path)

    def test_a_failed_write_leaves_the_old_file(self, path, monkeypatch):
        def fill_the_disk(file, **arrays):
            file.write(b"half")
            raise OSError("No space left on device")

        path.write_bytes(b"old")
        monkeypatch.setattr(np, "savez", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            write_embeddings(Embeddings(VECTORS, LABELS), path)
        assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
