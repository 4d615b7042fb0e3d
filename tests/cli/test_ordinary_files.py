"""Matrices and trees as other programs write them, from the command line."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rovebench.data.opening import read_photos
from rovebench.embeddings import read_embeddings
from rovebench.errors import InputError
from rovebench.phylo.io.matrix_files import read_matrix
from rovebench.phylo.io.tree_files import format_newick, parse_newick, read_tree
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
    ("name", "width", "traits"), [("specimen_rows.csv", 2, 1), ("embeddings_table.csv", 3, 3)]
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
        ("curves.tps", "ID=a\nlm=2\n1 2\n3 4\n", "TPS file of landmarks"),
        ("old.fas", ";a note\n>a\nACGT ACGT\n", "FASTA"),
        ("dna.phy", "2 4\na ACGT\nb ACGA\n", "alignment of sequences"),
        ("p.json", '[\n {\n "file_name": "a.jpg", "score": 0.9}]', "pybioclip"),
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


@pytest.mark.parametrize(
    "text",
    [
        "(A (B (C D )));",
        "taxname=; tread (A (B (C D))); proc/;",
        "4 1\n(A #0.25, (B, (C, D) #1.5));",
        "#RevBayes version\nIteration\tpsi\tx\n0\t(A,(B,(C,D)));\t1\nIteration\tpsi\tx\n",
        "Iteration,psi,x\n0,(A,(B,(C,D)));,3\n",
        "#NEXUS begin taxa; title x; taxlabels D C B A; end;"
        "begin trees; link taxa=y; tree t=(1,(2,(3,4))); end;"
        "begin taxa; title y; taxlabels A B C D; end;",
    ],
)
def test_other_forms_of_one_tree(text):
    assert format_newick(parse_newick(text)) == "(A,(B,(C,D)));"


@pytest.mark.parametrize("code", ["-32768", "-888", "-9.99", "-999.25", "-3.4e+38", "1e+20"])
def test_other_numbers_for_a_missing_value_are_named(measured, caplog, code):
    measured("species,x", "a,10.2", f"b,{code}", "c,20.5")
    assert f"--missing={code}." in caplog.text


def test_declaring_one_code_hides_no_other(tmp_path):
    (file := tmp_path / "m.csv").write_text("species,x\na,1\nb,-999\nc,-9999")
    with pytest.raises(InputError, match="b has -999,"):
        read_matrix(file, missing="-9999")
    assert_array_equal(read_matrix(file, missing=["-9999", "NA"]).values, [[1], [-999], [np.nan]])


def test_a_measurement_may_look_like_a_code(measured, caplog):
    rows = measured("species,x,y", "a,-999,999", "b,-850,850", "c,300,777")
    assert (rows.values[0].tolist(), caplog.text) == ([-999, 999], "")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Catalog No,species,x", "10{at},{name},{x}"),
        ("rowid,species,label,x", "{at},{name},1,{x}"),
        ("Family,Art,x", "Aidae,{name},{x}"),
        ("image_name,class,0", "p{at},{name},{x}"),
        ("paths,class_str,class,dim1", "{at}.jpg,{name},0,{x}"),
    ],
)
def test_numbers_and_ranks_that_describe_a_row(measured, header, row):
    names = ("Aus a", "Aus a", "Aus b", "Aus b")
    rows = measured(header, *(row.format(at=at, name=names[at], x=at * at) for at in range(4)))
    assert (rows.labels, rows.vectors.tolist()) == (names, [[0], [1], [4], [9]])


def test_a_catalogue_number_is_no_trait_of_a_species(measured, caplog):
    assert measured("catalogNumber,species,x", "1041,a,1", "77,b,2").values.tolist() == [[1], [2]]
    assert "'catalogNumber'" in caplog.text


def test_one_value_a_row_is_refused(measured):
    with pytest.raises(InputError, match="a column of its own"):
        measured("species,trait,value", "a,length,1", "a,width,20", "b,length,2", "b,width,30")


def test_measured_specimens_are_no_photos(tree, tmp_path):
    rows = (f"{at},{'abcd'[at // 2]},{at},{at * at}" for at in range(8))
    (tmp_path / "rows.csv").write_text("\n".join(["specimen,species,x,y", *rows]))
    printed = tree(tmp_path / "rows.csv", "--resamples", 2).stdout
    assert "8 specimens." in printed.splitlines()
    assert "in the photos" not in printed
    assert "Rows to check" in (tmp_path / "out/report.html").read_text()


def test_a_table_of_embeddings_scores_as_their_npz_does(cli, tmp_path):
    table = np.loadtxt(INPUTS / "embeddings_table.csv", dtype=str, delimiter=",", skiprows=1)
    np.savez(tmp_path / "e.npz", embeddings=table[:, 2:].astype(float), labels=table[:, 1])
    scores = cli("evaluate", INPUTS / "embeddings_table.csv", "--json").json
    assert scores == cli("evaluate", tmp_path / "e.npz", "--json").json


def test_labels_that_are_merged_are_named(tmp_path, caplog):
    np.savez(tmp_path / "e.npz", embeddings=np.eye(2), labels=["Aus bus", "Aus bus L."])
    read_embeddings(tmp_path / "e.npz")
    assert "one species: Aus bus = Aus bus L." in caplog.text


@pytest.mark.parametrize(
    ("start", "unit", "read", "cause"),
    [
        ("", "1,2\n", read_matrix, "500,000 lines"),
        ("#NEXUS\n", "a;", read_matrix, "too long"),
        ("", "(a);", read_tree, "1,000,000 trees"),
        ("(", "a,", read_tree, "3,000,000 leaves"),
        ("(", "[a[b]]", read_tree, r"1 '\(' but 0"),
        ("(", "'a',", read_tree, "more than once: 'a'"),
        ("", "a," * 20 + "a\n", read_matrix, "None of the first 4,762 rows"),
        ("", "0.5," * 20 + "1\n", read_matrix, "None of the first 4,762 rows"),
        ("path,species\n", '"a","b"\n', read_photos, "none of the first 20,000 rows"),
    ],
)
def test_floods_meet_a_limit(tmp_path, start, unit, read, cause):
    (tmp_path / "flood.txt").write_text(start + unit * (10**7 // len(unit)))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "flood.txt")
