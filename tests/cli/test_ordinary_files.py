"""Matrices and trees as other programs write them, from the command line."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rovebench.phylo.io.matrix_files import read_matrix
from rovebench.traits.measured import read_measurements

INPUTS = Path(__file__).parents[1] / "inputs"


@pytest.fixture
def tree(cli, tmp_path):
    def run(name, *flags):
        return cli("tree", INPUTS / name, "--engine", "upgma", "--out", tmp_path / "out", *flags)

    return run


@pytest.fixture
def measured(tmp_path):
    def read(*lines):
        (tmp_path / "rows.csv").write_text("\n".join(lines))
        return read_measurements(tmp_path / "rows.csv")

    return read


@pytest.mark.parametrize(
    "name",
    [
        *("two_taxa_blocks.nex", "open_tree_ids.tre", "paml_header.tre", "tnt_tread.tre"),
        "trace_extra_column.trees",
    ],
)
def test_trees(cli, name):
    result = cli("compare", INPUTS / "reference.nwk", INPUTS / name, "--json").json
    assert (result["robinson_foulds"], result["taxa"]) == (0, 5)


def test_a_number_for_a_missing_value(tree, tmp_path):
    outcome = tree("missing_as_number.csv")
    assert (outcome.code, "--missing=-999" in outcome.stderr) == (2, True)
    assert tree("missing_as_number.csv", "--missing", "-999").code == 0
    assert_array_equal(
        read_matrix(tmp_path / "out/traits.nex").values[:, 0], [10.2, np.nan, 20.5, np.nan]
    )


@pytest.mark.parametrize(
    ("name", "unused"), [("dna_and_traits.nex", "DNA"), ("text_column.csv", "habitat")]
)
def test_what_is_not_used_is_named(name, unused, caplog):
    assert read_matrix(INPUTS / name).values.shape == (4, 2)
    assert unused in caplog.text


@pytest.mark.parametrize(
    ("name", "width", "traits"), [("specimen_rows.csv", 2, 2), ("embeddings_table.csv", 3, 128)]
)
def test_rows_of_specimens_get_specimen_support(tree, tmp_path, name, width, traits):
    assert read_measurements(INPUTS / name).vectors.shape == (8, width)
    summary = tree(name, "--json", "--resamples", 5).json
    assert read_matrix(tmp_path / "out/traits.nex").values.shape == (4, traits)
    assert [0 <= clade["specimen_support"] <= 1 for clade in summary["clades"]] == [True] * 2


def test_what_describes_a_specimen_is_no_trait(measured):
    rows = measured(
        "catalogNumber,species,Sex,year,length",
        *("1,Aus a,M,1901,2", "2,Aus a,F,1902,NA", "3,Aus b,f,1903,5", "4,Aus b,m,1904,6"),
        "5,,m,1905,7",
    )
    assert rows.vectors.tolist() == [[2], [2], [5], [6], [7]]
    assert (rows.specimens, rows.labels[-1]) == (tuple("12345"), "indet.")
    assert rows.columns["sex"] == ("male", "female", "female", "male", "male")


@pytest.mark.parametrize(
    ("lines", "means"),
    [
        (["a,1,1", "a,3,2", "b,5,5", "c,6,6", "indet.,9,9"], [[2, 1.5], [5, 5], [6, 6]]),
        (["a,1,", "a,3,", "b,5,5", "b,7,"], [[2, np.nan], [6, 5]]),
    ],
)
def test_rows_that_cannot_be_resampled_are_averaged(measured, caplog, lines, means):
    assert_array_equal(measured("species,x,y", *lines).values, means)
    assert "no specimen support" in caplog.text


def test_embeddings_that_name_absent_photos_are_no_manifest(tree, tmp_path):
    text = (INPUTS / "embeddings_table.csv").read_text()
    (tmp_path / "e.csv").write_text(text.replace("image_name,class,0,1,2", "path,label,V1,V2,V3"))
    assert tree(tmp_path / "e.csv", "--resamples", 0).code == 0


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("wings.tps", "LM=2\n1.0 2.0\n3.0 4.0\nID=a\n", "TPS file of landmarks"),
        ("coi.txt", ">Aus albus\nACGT\n>Aus niger\nACGA\n", "FASTA"),
        ("e.json", '{\n "model": "hf-hub:x/y",\n "embeddings": {"a.jpg": [0.1]}}', "pybioclip"),
        ("t.xml", '<?xml version="1.0"?>\n<phyloxml>', "phyloXML"),
    ],
)
def test_a_known_format_is_named_by_every_reader(cli, tree, tmp_path, name, text, kind):
    (file := tmp_path / name).write_text(text)
    for outcome in [
        *(tree(file), cli("data", "check", file), cli("evaluate", file)),
        cli("compare", INPUTS / "reference.nwk", file),
    ]:
        assert (outcome.code, kind in outcome.stderr) == (2, True)
