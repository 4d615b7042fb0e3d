import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.names import genus_of, match_names, name_key, near_matches, repeated_names


@pytest.mark.parametrize(
    "spelling",
    [
        "Noctua_müller",
        "NOCTUA MÜLLER",
        "'Noctua müller'",
        "\u201cNoctua  müller\u201d ",
        "Noctua\u00a0mu\u0308ller",
        "_noctua_\tmüller_",
    ],
)
def test_spellings_of_one_name_share_a_key(spelling):
    assert name_key(spelling) == "noctua müller"


@pytest.mark.parametrize("other", ["Xestia cnigrum", "Xestia c-nigrum 2", "Xestiac-nigrum"])
def test_other_names_have_other_keys(other):
    assert name_key(other) != name_key("Xestia c-nigrum")


@given(st.text("abcéÉßZ _'\".-"))
def test_a_key_is_its_own_key(name):
    assert name_key(name_key(name)) == name_key(name)


@pytest.mark.parametrize("name", ["Apis", "Apis_mellifera", " 'Apis mellifera ligustica'"])
def test_genus_is_the_first_word(name):
    assert genus_of(name) == "Apis"


def test_matching_keeps_both_spellings_and_leaves_out_strangers():
    assert match_names(["Aus_b", "Cus_d"], ["'aus b'", "eus f"]) == {"Aus_b": "'aus b'"}


def test_repeated_names_are_grouped():
    assert repeated_names(["Aus_b", "Cus d", "aus b"]) == [["Aus_b", "aus b"]]


def test_near_matches_are_misspellings_closest_first():
    leaves = ["Noctua_pronubae", "Pheosia_gnoma", "Noctua_pronuba"]
    assert near_matches("noctua pronub", leaves) == ["Noctua_pronuba", "Noctua_pronubae"]
    assert near_matches("Biston betularia", leaves) == []
