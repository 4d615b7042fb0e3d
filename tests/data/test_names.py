import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.names import (
    genus_of,
    is_undetermined,
    match_names,
    name_key,
    near_matches,
    repeated_names,
    spelling_key,
)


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


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Aus albus L.", "Aus albus"),
        ("Aus albus (Linnaeus, 1758)", "Aus albus"),
        ("Aus albus Linnaeus 1758", "Aus albus"),
        ("Aus_albus_(Denis_&_Schiffermüller,_1775)", "Aus albus"),
        ("Aus albus (Hübner, [1813])", "Aus albus"),
        ("Aus albus de Geer, 1774", "Aus albus"),
        ("Aus albus d'Orbigny, 1839", "Aus albus"),
        ("Aus albus van der Wulp et al., 1881", "Aus albus"),
        ("Aus albus (L.) Hook. f. ex DC.", "Aus albus"),
        ("Aus albus L.f.", "Aus albus"),
        ("Aus albus (Roth) Koch", "Aus albus"),
        ("Aus albus niger C. & R. Felder, 1864", "Aus albus niger"),
        ("Aus albus L. var. niger (Hook. & Arn.) Sarg.", "Aus albus var. niger"),
        ("Aus albus L. f. niger Sarg.", "Aus albus f. niger"),
        ("Aus \u00d7 albus Mill.", "Aus \u00d7 albus"),
        ("Aus albus L. x Aus niger Mill.", "Aus albus x Aus niger"),
        ("Aus (Bus) albus Say, 1823", "Aus (Bus) albus"),
        ("Xestia c-nigrum (Linnaeus, 1758)", "Xestia c-nigrum"),
        ("Aus_albus_ott101", "Aus albus"),
        ("Aus_ott10", "Aus"),
        ("Aus_albus_(species_in_domain_Eukaryota)_ott2", "Aus albus"),
        ("Aus albus (LINNAEUS, 1758)", "Aus albus"),
        ("Aus albus(Linnaeus, 1758)", "Aus albus"),
        ("Aus albus, Linnaeus 1758", "Aus albus"),
        ("Aus albus (Fr. : Fr.) P. Kumm.", "Aus albus"),
        ("Aus albus Smith and Jones", "Aus albus"),
        ("Aus albus Cramer, 1775-76", "Aus albus"),
        ("Aus albus do Amaral 1923: 23", "Aus albus"),
        ("Aus albus Mill., nom. cons.", "Aus albus"),
        ("Aus\u200b al\u00adbus", "Aus albus"),
    ],
)
def test_authors_and_open_tree_ids_are_no_part_of_a_name(written, meant):
    assert name_key(written) == spelling_key(meant)


@pytest.mark.parametrize(
    "name",
    [
        *("Aus albus niger", "Aus cf. albus", "Aus aff. albus", "Aus sp. 1", "Aus sp. A."),
        *("Aus albus x niger", "Aus albus x Bus niger", "Aus albus s.l.", "Aus albus agg."),
        *("Aus albus auct. non L.", "Aus albus Brazil", "Aus albus (Male)", "Aus albus B"),
        *("Aus_albus_MNHN", "Aus_albus_MNHN_1998", "Aus_albus_Peru_2004", "Aus albus EL75407"),
        *("Aus albus 2", "Aus albus NC_012920.1", "Aus albus 'Nana'", "Aus scott"),
        *("001.Black_footed_Albatross", "Black_footed_Albatross", "Red winged Blackbird"),
        *("Aus albus Clade A.", "Aus albus 2004 Peru", "Aus albus MNHN 1998", "Aus x bus"),
        *("BMW X5 SUV 2007", "smart fortwo Convertible 2012", "Ford Mustang, 1965"),
    ],
)
def test_nothing_else_is_cut(name):
    assert name_key(name) == spelling_key(name)


def test_a_doubtful_author_matches_only_where_there_is_no_rival():
    leaves = ["Betula_pendula", "Aus_albus", "Papilio", "Black billed Magpie", "Cus_dus"]
    names = ["Betula pendula Roth", "Aus albus Peru", "Aus albus Brazil", "Black billed Cuckoo"]
    assert match_names([*names, "Papilio Linnaeus, 1758", "Cus (Eus) dus Say, 1823"], leaves) == {
        "Betula pendula Roth": "Betula_pendula",
        "Papilio Linnaeus, 1758": "Papilio",
        "Cus (Eus) dus Say, 1823": "Cus_dus",
    }


def test_homonyms_match_only_as_they_are_spelled():
    leaves = ["Morus_ott1", "Morus_ott2"]
    assert repeated_names(leaves) == []
    assert match_names(["Morus", "morus ott2"], leaves) == {"morus ott2": "Morus_ott2"}


@pytest.mark.parametrize(
    "name",
    [
        *("", " ", "?", "NA", "indet.", "Indet", "unknown", "Undetermined", "sp.", "Aus sp."),
        *("Aus_sp", "Aus spp.", "Aus sp. indet.", "Aus ?", "Aidae indet.", "Aidae gen. sp."),
        *("Aidae gen. et sp. indet.", "Aus (Bus) sp.", "unidentified Aidae", "cf. Aus sp."),
        *("Unid.", "not determined", "no ID", "[unidentified]", "indét.", "\u2014", "Aus (sp.)"),
        *("Aus? sp.", "Aus sp. (juv.)", "Aus sp. \u2640", "Aus species"),
    ],
)
def test_undetermined_names(name):
    assert is_undetermined(name)


@pytest.mark.parametrize(
    "name",
    [
        *("Aus", "Aus sp. 1", "Aus_sp1", "Aus sp. A", "Aus sp. nov.", "Aus cf. albus", "wasp", "0"),
        *("Aus albus ssp.", "Aus albus?", "Aus indetus", "Aus spinosus", "Aus sp. nr. albus"),
    ],
)
def test_determined_names(name):
    assert not is_undetermined(name)
