import io
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.errors import InputError
from rovebench.scores.submitted import checked_files
from tests.services.leaderboard import toy
from tests.services.leaderboard.toy import IDS, LABELS, npz

GOOD, PHOTOS = toy.vectors(), toy.definition().photos
ORDER = np.random.default_rng(0).permutation(len(IDS))


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploads")

    def run(*contents, photos=PHOTOS, deterministic=False):
        named = [(f"seed{n}.npz", folder / f"{n}.upload") for n in range(len(contents))]
        for (_, path), content in zip(named, contents, strict=True):
            path.write_bytes(content)
        return [found for _, found in checked_files(named, photos, deterministic=deterministic)]

    return run


def with_value(value):
    vectors = GOOD.astype(np.float64)
    vectors[7, 3] = value
    return npz(vectors)


def claiming(shape, dtype):
    """A small file whose header promises a huge array."""
    header, file = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"shape": shape, "descr": dtype, "fortran_order": False}
    )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("embeddings.npy", header.getvalue())
    return file.getvalue()


SAME_NUMBERS = {
    "rows in any order": npz(GOOD[ORDER], ids=IDS[ORDER], labels=LABELS[ORDER]),
    "float64, by columns": npz(np.asfortranarray(GOOD, dtype=np.float64)),
    "big-endian": npz(GOOD.astype(">f4")),
    "Windows paths": npz(GOOD, ids=np.strings.replace(IDS, "/", "\\")),
    "paths from find": npz(GOOD, ids=np.strings.add("./", IDS)),
    "ids as bytes": npz(GOOD, ids=IDS.astype(bytes)),
    "class numbers for labels": npz(GOOD, labels=np.arange(48) // 6),
    "labels in upper case": npz(GOOD, labels=np.strings.upper(LABELS)),
    "a score of its own": npz(GOOD, relative_align=np.array(0.0)),
}


@pytest.mark.parametrize("form", SAME_NUMBERS)
def test_any_way_of_saving_gives_the_same_rows_and_counts_as_the_same_file(check, form):
    (found,) = check(SAME_NUMBERS[form])
    assert np.array_equal(found.vectors, GOOD)
    assert found.labels == tuple(LABELS)
    with pytest.raises(InputError, match=r"seed0\.npz and seed2\.npz hold the same embeddings"):
        check(npz(GOOD), npz(toy.vectors(1)), SAME_NUMBERS[form])


def test_a_copy_that_is_scaled_turned_or_slightly_blurred_is_no_other_seed(check):
    rng = np.random.default_rng(1)
    turn = np.linalg.qr(rng.normal(size=(toy.WIDTH, toy.WIDTH)))[0]
    for copy in (2 * GOOD, GOOD @ turn + 3, GOOD.astype(np.float16), rng.normal(GOOD, 1e-4)):
        with pytest.raises(InputError, match="hold the same embeddings"):
            check(npz(GOOD), npz(copy))
    # Distances differ least where they are all alike: between noise in the most columns allowed.
    assert len(check(*(npz(rng.normal(size=(48, 8192))) for _ in range(2)))) == 2


def test_the_files_together_are_judged_by_their_headers(check):
    with pytest.raises(InputError, match="together unpack to more than the limit of 2 GB"):
        check(*[claiming((60_000, 1000), "|i1")] * 5)


def test_accents_match_as_macos_stores_them(check):
    photos = [photo.model_copy(update={"id": f"é{photo.id}"}) for photo in PHOTOS]
    ids = np.array([unicodedata.normalize("NFD", photo.id) for photo in photos])
    assert np.array_equal(check(npz(GOOD, ids=ids), photos=photos)[0].vectors, GOOD)


MORE = {"embeddings": np.vstack([GOOD, GOOD[:1]]), "labels": [*LABELS, LABELS[0]]}
REFUSED = {
    "Missing ids: Genus0 sp/0.jpg. Give": npz(GOOD[1:], ids=IDS[1:], labels=LABELS[1:]),
    "Extra ids: train/x.jpg. Give": npz(**MORE, ids=[*IDS, "train/x.jpg"]),
    "Repeated ids: Genus1 sp/0.jpg. Give": npz(**MORE, ids=[*IDS, IDS[6]]),
    "no array 'ids'": npz(GOOD, ids=None),
    "of Genus1 sp/1.jpg hold NaN": with_value(np.nan),
    "of Genus1 sp/1.jpg hold NaN or infinity": with_value(-np.inf),
    "values beyond": with_value(1e300),
    "Genus0 sp/0.jpg (as Genus7 sp)": npz(GOOD, labels=LABELS[::-1]),
    "collapsed": npz(np.ones((48, 4))),
    "pickled": npz(GOOD, ids=IDS.astype(object)),
    "not a whole .npz": npz(GOOD)[:-40],
    "not a whole .npz file": b"",
    "more than the limit of 512 MB": claiming((100_000, 1000), "|i1"),
    "1,000,000 rows. The limit is 200,000": claiming((10**6, 2), "<f4"),
    "9,000 columns. The limit is 8,192": claiming((48, 9000), "<f4"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_faulty_file_is_refused_by_name(check, cause):
    with pytest.raises(InputError) as refusal:
        check(npz(toy.vectors(1)), REFUSED[cause])
    assert str(refusal.value).startswith("seed1.npz: ")
    assert cause in str(refusal.value)
    assert ".upload" not in str(refusal.value)


def test_files_that_are_not_one_methods_seeds_are_refused(check):
    with pytest.raises(InputError, match=r"seed0\.npz has 16 and seed1\.npz has 8 columns"):
        check(npz(GOOD), npz(GOOD[:, :8]))
    with pytest.raises(InputError, match="deterministic method has one result"):
        check(*toy.files().values(), deterministic=True)
    with pytest.raises(InputError, match="Give 1 to 20"):
        check(*toy.files(range(21)).values())


@given(st.integers(0, len(npz(GOOD)) - 1), st.binary(min_size=1, max_size=8))
def test_a_damaged_file_is_refused_or_read_rightly(check, place, damage):
    whole = npz(GOOD)
    try:
        (found,) = check(whole[:place] + damage + whole[place + len(damage) :])
    except InputError:
        return
    assert np.array_equal(found.vectors, GOOD)
