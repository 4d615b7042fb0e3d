import numpy as np
import pytest

from rovebench.data.dataset import Photo
from rovebench.data.rows import embeddings_of, embeddings_where, parse_where
from rovebench.errors import InputError

PHOTOS = [
    Photo("0", "Aus_bus", "", "S1", "dorsal", {"sex": "male", "lifestage": "adult"}),
    Photo("1", "Aus_bus", "", "S1", "ventral", {"sex": "male", "lifestage": "adult"}),
    Photo("2", "Aus_cus", "", "S2", "dorsal", {"sex": "female", "lifestage": "a=b"}),
    Photo("3", "Dus_eus", "", "", "", {"sex": ""}),
    Photo("4", "", "", "S3", "dorsal", {"sex": "male"}, determined=False),
]
ROWS = embeddings_of(PHOTOS, np.arange(5.0)[:, None])


def test_rows_keep_all_that_is_known_of_their_photos():
    assert ROWS.labels == ("Aus_bus", "Aus_bus", "Aus_cus", "Dus_eus", "indet.")
    assert ROWS.specimens == ("S1", "S1", "S2", "", "S3")
    assert ROWS.columns["lifestage"] == ("adult", "adult", "a=b", "", "")
    assert ROWS.is_determined().tolist() == [True, True, True, True, False]
    plain = embeddings_of([Photo("0", "Aus sp.", "")], np.ones((1, 1)))
    assert (plain.specimens, plain.views, plain.undetermined) == (None, None, ())


@pytest.mark.parametrize(
    ("conditions", "ids"),
    [
        (["sex=male"], "014"),
        (["Sex=\u2642", "view=Dorsal"], "04"),
        (["sex=F", "sex=unknown"], "23"),
        (["sex="], "3"),
        (["Life stage=a=b"], "2"),
        (["species=aus bus"], "01"),
        (["genus=Aus"], "012"),
        (["specimen=S3"], "4"),
    ],
)
def test_rows_are_chosen_by_any_column(conditions, ids):
    chosen = embeddings_where(ROWS, parse_where(conditions))
    assert chosen.ids == tuple(ids)
    assert chosen.vectors[:, 0].tolist() == list(map(float, ids))


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        (["sex"], "COLUMN=VALUE"),
        (["colour=red"], "no column 'colour', only sex, lifestage, species, specimen, view"),
        (["sex=male", "sex=femael"], "sex=femael. The values are '', 'female', 'male'"),
        (["sex=female", "view=ventral"], "earlier conditions has view=ventral.* are 'dorsal'\\."),
    ],
)
def test_a_condition_that_finds_nothing_lists_what_there_is(conditions, cause):
    with pytest.raises(InputError, match=cause):
        embeddings_where(ROWS, parse_where(conditions))
