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


class TestSpecimens:
    WHOLE = Embeddings(
        *(VECTORS, ("Aus bus", "", "Aus sp."), IDS, "a model"),
        specimens=("S1", "S2", ""),
        views=("dorsal", "", "ventral"),
        columns={"sex": ("male", "female", ""), "land/r\u00e9gion": ("None", "a\nb", "")},
        fitted_species=("Cus dus",),
        undetermined=(),
    )

    def test_they_travel_in_the_file(self, path):
        write_embeddings(self.WHOLE, path)
        again = vars(read_embeddings(path))
        assert again.pop("labels") == ("Aus bus", "indet.", "Aus sp.")
        assert_array_equal(again.pop("vectors"), VECTORS)
        assert again == {name: getattr(self.WHOLE, name) for name in again}

    @pytest.mark.parametrize("rows", [[0, 2], [True, False, True]])
    def test_they_stay_with_their_rows(self, rows):
        some = self.WHOLE.take(rows)
        assert_array_equal(some.vectors, [[0, 1], [4, 5]])
        assert (some.ids, some.specimens) == (IDS[::2], ("S1", ""))
        assert (some.views, some.columns["sex"]) == (("dorsal", "ventral"), ("male", ""))
        assert (some.model, some.fitted_species) == ("a model", ("Cus dus",))

    @pytest.mark.parametrize(
        ("labels", "stated", "determined"),
        [
            (("Aus bus", "Aus sp.", "Aus sp. 1"), None, [True, False, True]),
            (("Aus sp.", "Bus sp.", "indet."), None, [True, True, False]),
            (("Aus bus", "Aus sp.", "x"), ("x",), [True, True, False]),
        ],
    )
    def test_which_rows_have_a_species(self, path, labels, stated, determined):
        write_embeddings(Embeddings(VECTORS, labels, undetermined=stated), path)
        assert read_embeddings(path).is_determined().tolist() == determined
        assert read_embeddings(path).take([1]).is_determined().tolist() == determined[1:2]

    def test_a_blank_label_of_a_named_specimen_is_undetermined(self, path):
        np.savez(path, embeddings=VECTORS, labels=["a", "", "nan"], specimens=[1, 2, 3])
        assert read_embeddings(path).labels == ("a", "indet.", "indet.")

    @pytest.mark.parametrize("name", ["specimens", "views", "columns", "fitted_species"])
    @pytest.mark.parametrize("other", [np.array({}), np.eye(3)])
    def test_an_array_that_means_something_else_is_named_and_passed_over(
        self, path, caplog, name, other
    ):
        np.savez(path, embeddings=VECTORS, labels=LABELS, **{name: other})
        assert not getattr(read_embeddings(path), name)
        assert f"{name!r} of the embeddings is not used" in caplog.text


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
