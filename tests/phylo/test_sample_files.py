import json
import subprocess
from dataclasses import replace

import dendropy
import numpy as np
import pytest

from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.io.sample_files import SAMPLE_FILES, write_tree_sample
from rovebench.phylo.io.tree_files import read_tree, read_trees
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import clade_names
from rovebench.phylo.traits import TraitMatrix
from tests.phylo.posteriors import simulated

TAXA = ("Aus_bus", "Aus_sp.", "Cus-dus", "Eus", "Fus_gus", "Hus")
NEXUS_FILES = ["posterior.trees", "mcc.tree", "map.tree", "majority.tree"]


@pytest.fixture(scope="module", params=[None, 3000], ids=["converged", "unconverged"])
def written(request, tmp_path_factory):
    matrix = TraitMatrix(TAXA, simulated(6, 10).values)
    sample = infer_tree(matrix, InferenceSettings(moves=request.param))
    assert sample.converged == (request.param is None)
    folder = tmp_path_factory.mktemp("sample")
    write_tree_sample(sample, folder)
    return sample, folder


def test_every_file_says_whether_the_run_failed_to_converge(written):
    sample, folder = written
    assert {path.name for path in folder.iterdir()} == set(SAMPLE_FILES)
    for name in set(SAMPLE_FILES) - {"summary.json"}:
        text = (folder / name).read_text().replace("_", " ")
        assert ("NOT CONVERGED" in text) == (not sample.converged), name
    assert json.loads((folder / "summary.json").read_text())["converged"] is sample.converged


def test_trees_whose_score_has_converged_are_called_rough_at_worst(written, tmp_path):
    sample = replace(written[0], score_converged=True)
    write_tree_sample(sample, tmp_path)
    for name in set(SAMPLE_FILES) - {"summary.json"}:
        text = (tmp_path / name).read_text().replace("_", " ")
        assert ("ROUGH SUPPORT" in text, "NOT CONVERGED" in text) == (not sample.converged, False)
        assert name == "trace.log" or read_trees(tmp_path / name)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["converged"], summary["score_converged"]) == (sample.converged, True)


def test_trees_read_back(written):
    sample, folder = written
    assert set(clade_names(read_tree(folder / "tree.nwk"))) == set(clade_names(sample.summary_tree))
    for found, tree in zip(read_trees(folder / "posterior.trees"), sample.trees, strict=True):
        assert set(clade_names(found)) == set(clade_names(tree))


def test_dendropy_reads_support_and_age_intervals(written):
    sample, folder = written
    clades = {clade.taxa: clade for clade in sample.clades}
    newick = dendropy.Tree.get(path=folder / "tree.nwk", schema="newick", preserve_underscores=True)
    assert {taxon.label for taxon in newick.taxon_namespace} == set(TAXA)
    for name in NEXUS_FILES[1:]:
        tree = dendropy.Tree.get(path=folder / name, schema="nexus", preserve_underscores=True)
        tree.calc_node_ages()
        for node in tree.internal_nodes(exclude_seed_node=True):
            clade = clades[tuple(sorted(leaf.taxon.label for leaf in node.leaf_iter()))]
            notes = node.annotations.values_as_dict()
            assert float(notes["posterior"]) == pytest.approx(clade.probability, abs=1e-5)
            interval = [float(age) for age in notes["height_95%_HPD"]]
            assert interval == pytest.approx(clade.age_interval, abs=1e-5)
            assert node.age <= clade.age + 1e-9


def test_r_reads_the_trees_and_the_trace(written, program):
    sample, folder = written
    script = """
        library(ape)
        posterior <- read.nexus("posterior.trees")
        summaries <- lapply(c("mcc.tree", "map.tree", "majority.tree"), read.nexus)
        for (tree in c(summaries, list(read.tree("tree.nwk"), posterior[[2]])))
            cat(sort(tree$tip.label), is.ultrametric(tree), "\\n")
        trace <- read.delim("trace.log", comment.char = "#")
        cat(length(posterior), nrow(trace), all(diff(trace$state) == 1), median(trace$sigma2))
    """
    (folder.parent / "read.R").write_text(script)
    command = [program("Rscript"), folder.parent / "read.R"]
    *trees, counts = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    assert [set(line.split()) for line in trees] == [{*TAXA, "TRUE"}] * 5
    *sizes, rate = counts.split()
    assert sizes == [str(len(sample.trees)), str(sample.trace.sigma2.size), "TRUE"]
    assert float(rate) == pytest.approx(np.median(sample.trace.sigma2), rel=1e-5)


def test_a_distance_tree_leaves_no_file_of_an_earlier_posterior(written, tmp_path):
    write_tree_sample(written[0], tmp_path)
    write_tree_sample(infer_tree(simulated(4, 3), InferenceSettings(engine="nj")), tmp_path)
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"tree.nwk", "posterior.trees", "summary.json"}
