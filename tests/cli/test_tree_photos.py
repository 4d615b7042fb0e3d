import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import dendropy
import numpy as np
import pytest

from rovebench import (
    STANDARD_1,
    InferenceSettings,
    InputError,
    TraitMatrix,
    estimate_tree,
    format_newick,
    read_tree,
    write_embeddings,
)
from rovebench.data.opening import read_photos_in_context
from rovebench.phylo.io.tree_files import read_trees
from rovebench.phylo.posterior.summaries import clade_names
from tests.phylo.posteriors import FOLDER
from tests.traits.simulated import species, specimens

TREE, MATRIX = species(7, traits=12, seed=4)
QUICK = ("--moves", 10_000, "--resamples", 4)
BY_DISTANCE = InferenceSettings(engine="nj")
NJ = ("--engine", "nj", "--resamples", 4)


@pytest.fixture
def embedded(tmp_path):
    write_embeddings(specimens(MATRIX, photos=3, noise=0.7), tmp_path / "photos.npz")
    return tmp_path / "photos.npz"


@pytest.fixture
def known(tmp_path):
    (tmp_path / "known.nwk").write_text(format_newick(TREE.pruned(TREE.taxa[2:])))
    return tmp_path / "known.nwk"


def clades_in(path, schema):
    tree = dendropy.Tree.get(path=path, schema=schema)
    return {
        tuple(sorted(leaf.taxon.label for leaf in node.leaf_iter())): node
        for node in tree.internal_nodes(exclude_seed_node=True)
    }


@pytest.mark.parametrize("rooting", [(), ("--outgroup", "g00,G03_sp")])
def test_all_files_give_a_clade_the_same_support(cli, embedded, tmp_path, rooting):
    out = tmp_path / "out"
    summary = cli("tree", embedded, "--out", out, *QUICK, *rooting, "--json").json
    assert summary == json.loads((out / "summary.json").read_text())
    assert {path.name for path in out.iterdir()} == set(summary["files"])
    assert sorted(summary["support"]) == ["posterior", "specimen_support"]
    listed = {tuple(clade["taxa"]): clade for clade in summary["clades"]}
    drawn = [clade_names(tree) for tree in read_trees(out / "posterior.trees")]
    both, mcc = (clades_in(out / name, "nexus") for name in ("support.tree", "mcc.tree"))
    for clade, node in clades_in(out / "tree.nwk", "newick").items():
        values = listed[clade] | {"posterior": listed[clade]["probability"]}
        for name, tree in [("posterior", mcc), ("posterior", both), ("specimen_support", both)]:
            noted = float(tree[clade].annotations.get_value(name))
            assert noted == pytest.approx(values[name], abs=1e-5)
        assert float(node.label) == pytest.approx(values[summary["support"][0]], abs=1e-4)
        assert np.mean([clade in tree for tree in drawn]) == pytest.approx(values["posterior"])
        assert (values["age"] is None) == bool(rooting)


def test_the_model_is_named_as_text(cli, tmp_path):
    vectors = replace(specimens(MATRIX, photos=2, noise=0.7), model="<b>net</b> at 64 px")
    write_embeddings(vectors, tmp_path / "a.npz")
    summary = cli("tree", tmp_path / "a.npz", "--out", tmp_path, *NJ, "--json").json
    assert summary["model"] == "<b>net</b> at 64 px"
    assert "&lt;b&gt;net&lt;/b&gt; at 64 px" in (tmp_path / "report.html").read_text()


def test_a_matrix_is_rooted_and_a_scattered_outgroup_is_reported(cli, tmp_path):
    (traits := tmp_path / "m.csv").write_text("taxon,x\na,0\nb,1\nc,10\nd,11\ne,30\nf,31\n")
    flags = ["--out", tmp_path / "out", "--engine", "upgma", "--json", "--outgroup"]
    assert cli("tree", traits, *flags, "a").json["outgroup_intruders"] == []
    assert tuple("bcdef") in clade_names(read_tree(tmp_path / "out/tree.nwk"))
    scattered = cli("tree", traits, *flags, "a,c,e")
    assert scattered.json["outgroup"] == ["a", "c", "e"]
    assert len(scattered.json["outgroup_intruders"]) == 2
    assert "No branch parts the outgroup" in scattered.stderr


def test_placing_replaces_an_inferred_tree_and_is_replaced_by_one(cli, embedded, known, tmp_path):
    out = tmp_path / "out"
    cli("tree", embedded, "--out", out, *NJ)
    assert "Placed 2 species" in cli("tree", embedded, "--out", out, "--known-tree", known).stdout
    assert not (out / "support.tree").exists()
    kept = read_tree(out / "tree.nwk").pruned(TREE.taxa[2:])
    assert set(clade_names(kept)) == set(clade_names(read_tree(known)))
    with (out / "placements.csv").open(encoding="utf-8-sig") as file:
        rows = [
            (row["species"], row["sister_taxa"].split("; "), float(row["probability"]))
            for row in csv.DictReader(file)
        ]
    assert sum(row[2] for row in rows) == pytest.approx(2, abs=0.02)
    assert rows == [
        (placement["species"], branch["taxa"], branch["probability"])
        for placement in json.loads((out / "summary.json").read_text())["placements"]
        for branch in placement["branches"]
    ]
    assert cli("tree", embedded, "--out", out, *NJ).code == 0
    assert not (out / "placements.csv").exists()


def test_the_folders_reference_changes_the_report_alone(cli, tiny_photos, tiny_backbone, tmp_path):
    photos = tmp_path / "photos"
    for folder in sorted({path.parent for path in tiny_photos.rglob("*_*/*.*")})[:6]:
        shutil.copytree(folder, photos / folder.name)
    flags = ["--backbone", tiny_backbone, "--image-size", 32, *NJ]
    shutil.copy(tiny_photos / "phylogeny.nwk", photos)
    cli("tree", photos, "--out", tmp_path / "good", *flags)
    (photos / "phylogeny.nwk").write_text("((a,b);")
    faulty = cli("tree", photos, "--out", tmp_path / "faulty", *flags)
    assert "phylogeny.nwk" in faulty.stderr
    assert (tmp_path / "good/comparison.svg").exists()
    assert not (tmp_path / "faulty/comparison.svg").exists()
    assert (tmp_path / "good/tree.nwk").read_text() == (tmp_path / "faulty/tree.nwk").read_text()


def test_a_manifest_gives_the_tree_of_its_folder(cli, tiny_photos, tiny_backbone, tmp_path):
    photos = tmp_path / "photos"
    for folder in sorted({path.parent for path in tiny_photos.rglob("*_*/*.*")})[:4]:
        shutil.copytree(folder, photos / folder.name)
    rows = [f"{path.parent.name};{path};1\n" for path in photos.glob("*/*")]
    (tmp_path / "list.csv").write_text("".join(["Species;File name;sex\n", *rows]))
    flags = ["--out", photos / "out", "--backbone", tiny_backbone, "--image-size", 32, *NJ]
    assert cli("tree", tmp_path / "list.csv", *flags).code == 0
    listed = (photos / "out/tree.nwk").read_text()
    shutil.copy(next(photos.glob("*_*/*")), photos / "out/figure.png")
    assert "Results of `rovebench tree` are left out" in cli("tree", photos, *flags).stderr
    assert (photos / "out/tree.nwk").read_text() == listed


def test_traits_named_after_photos_are_no_manifest(cli, tmp_path):
    (traits := tmp_path / "m.csv").write_text("image,x\na.jpg,0\nb.jpg,1\nc.jpg,5\n")
    taxa = cli("tree", traits, "--out", tmp_path, *NJ, "--json").json["taxa"]
    assert taxa == ["a.jpg", "b.jpg", "c.jpg"]


def test_a_clade_that_the_outgroup_forces_has_no_support():
    for outgroup in (TREE.taxa[:1], TREE.taxa[1:]):
        data = specimens(MATRIX, photos=3, noise=0.7)
        tree = estimate_tree(data, BY_DISTANCE, outgroup=outgroup, resamples=2).tree
        support = dict(zip(clade_names(tree)[:-1], tree.support[7:-1], strict=True))
        assert [clade for clade in support if np.isnan(support[clade])] == [TREE.taxa[1:]]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["upgma", "nj"])
def test_a_tie_between_identical_species_has_no_strong_support(engine):
    values = np.array([[0.0, 0], [0, 0], [0, 0], [5, 1], [9, 9]])
    data = specimens(TraitMatrix(tuple("abcde"), values), photos=2, noise=0)
    shares = estimate_tree(data, InferenceSettings(engine=engine), resamples=900).specimen_support
    (pair,) = (share for clade, share in shares.items() if set(clade) < set("abc"))
    assert pair == pytest.approx(1 / 3, abs=0.05)  # three standard errors
    assert shares[tuple("abc")] == 1


@pytest.mark.parametrize("step", ["write_estimate_files", "write_tree_report"])
def test_an_interrupted_run_leaves_one_whole_result(cli, embedded, tmp_path, monkeypatch, step):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    out = tmp_path / "out"
    cli("tree", embedded, "--out", out, *NJ)
    with monkeypatch.context() as patch:
        patch.setattr(f"rovebench.workflows.tree.folder.{step}", interrupt)
        assert cli("tree", embedded, "--out", out, *NJ, "--seed", 1).code != 0
    summary = json.loads((out / "summary.json").read_text())
    present = {path.name for path in out.iterdir()} - {".unfinished-tree"}
    assert present == set(summary["files"]) > {"tree.nwk"}
    is_new = step == "write_tree_report"
    assert (summary["settings"]["seed"], (out / "report.html").exists()) == (is_new, not is_new)
    assert cli("tree", embedded, "--out", out, *NJ).code == 0


def test_the_given_split_is_read_for_the_report(tinted_photos):
    photos, reference, splits = read_photos_in_context(tinted_photos)
    assert reference is None
    assert splits == {name: name[:-4] for name in photos.species}


@pytest.mark.slow
def test_no_ray_mlflow_or_torch_is_loaded_for_a_matrix(tmp_path):
    arguments = ["tree", str(FOLDER / "weak6.nex"), "--engine", "nj", "--out", str(tmp_path)]
    script = (
        f"import sys; from rovebench.cli.app import app; app({arguments}, standalone_mode=False);"
        "print({'ray', 'mlflow', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


class TestErrors:
    @pytest.mark.parametrize(
        ("flag", "cause"),
        [
            ("--outgroup", "names no species or genus"),
            ("--known-tree", "known.nwk holds 0 of"),
            ("--reference", "known.nwk: The reference cannot be compared"),
        ],
    )
    def test_names_are_checked_before_the_model_is_loaded(
        self, cli, tiny_photos, known, tmp_path, flag, cause
    ):
        model = ["--checkpoint", tmp_path / "absent"]
        result = cli("tree", tiny_photos, "--out", tmp_path / "out", *model, flag, known)
        assert result.code == 2
        assert cause in result.stderr
        assert not (tmp_path / "out").exists()

    @pytest.mark.parametrize("name", ["report.html", "tree.pdf", "support.tree", "placements.csv"])
    def test_files_of_the_user_are_not_replaced(self, cli, embedded, tmp_path, name):
        (tmp_path / name).write_text("mine")
        assert cli("tree", embedded, "--out", tmp_path).code == 2
        assert (tmp_path / name).read_text() == "mine"

    def test_an_earlier_run_does_not_expose_other_files(self, cli, embedded, tmp_path):
        cli("tree", embedded, "--out", tmp_path, *NJ)
        result = cli("tree", embedded, "--out", tmp_path, "--reference", tmp_path / "tree.nwk")
        assert "tree.nwk would be replaced" in result.stderr
        assert "csv would be" in cli("tree", tmp_path / "suspects.csv", "--out", tmp_path).stderr
        unwritten = ["mcc.tree", "placements.csv", "comparison.pdf"]
        for name in unwritten:
            (tmp_path / name).write_text("mine")
        assert f"holds {', '.join(unwritten)}," in cli("tree", embedded, "--out", tmp_path).stderr

    def test_traits_that_were_an_input_are_the_users(self, cli, embedded, tmp_path):
        traits = shutil.copy(FOLDER / "weak6.nex", tmp_path / "traits.nex")
        for _ in range(2):
            assert cli("tree", traits, "--out", tmp_path, *NJ).code == 0
        assert "holds traits.nex" in cli("tree", embedded, "--out", tmp_path).stderr

    def test_a_folder_that_cannot_be_made_is_refused_first(self, cli, embedded, tmp_path):
        assert "npz is a file" in cli("tree", tmp_path / "absent", "--out", embedded / "a/b").stderr

    @pytest.mark.parametrize(
        ("name", "cause"),
        [("a.zip", "is an archive"), ("a.JPG", "Give the folder"), ("typo", "does not exist")],
    )
    def test_an_input_of_another_kind_is_explained(self, cli, tmp_path, name, cause):
        (tmp_path / "a.zip").touch()
        (tmp_path / "a.JPG").touch()
        result = cli("tree", tmp_path / name, "--out", tmp_path, "--image-size", 32)
        assert (result.code, cause in result.stderr) == (2, True)

    @pytest.mark.parametrize(
        "given",
        [
            {"known_tree": "known.nwk"},
            {"protocol": "standard-1"},
            {"protocol": STANDARD_1},
            {"settings": 1},
            {"resamples": 2.5},
        ],
    )
    def test_an_argument_that_cannot_be_used_is_named(self, given):
        with pytest.raises(InputError, match=next(iter(given))):
            estimate_tree(MATRIX, **given)

    def test_a_known_tree_takes_no_engine(self, cli, embedded, known, tmp_path):
        result = cli("tree", embedded, "--out", tmp_path / "out", "--known-tree", known, *NJ)
        assert (result.code, "--engine" in result.stderr) == (2, True)
