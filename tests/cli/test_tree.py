import json

import numpy as np
import pytest

from rovebench.phylo.io.matrix_files import read_matrix
from rovebench.phylo.io.tree_files import read_tree
from rovebench.phylo.posterior.summaries import clade_names
from tests.phylo.posteriors import FOLDER, largest_gap, reference, reference_clades

WEAK = FOLDER / "weak6.nex"


@pytest.fixture
def embeddings(tmp_path):
    centres = np.array([[0, 0, 0], [1, 0, 0], [9, 9, 0], [9, 9, 1.0]])
    labels = np.repeat(["Aus bus", "Aus cus", "Dus (eus)", "Dus fus"], 2)
    np.savez(tmp_path / "photos.npz", embeddings=centres.repeat(2, axis=0), labels=labels)
    return tmp_path / "photos.npz"


class TestWorkedExamples:
    def test_a_matrix_is_used_as_it_is(self, cli, tmp_path):
        result = cli("tree", WEAK, "--out", tmp_path, "--seed", 3, "--json")
        summary = result.json
        assert summary == json.loads((tmp_path / "summary.json").read_text())
        matrix, posterior = reference("weak6")
        assert (summary["format_version"], summary["converged"]) == (1, True)
        assert summary["taxa"] == posterior["taxa"]
        found = {tuple(clade["taxa"]): clade["probability"] for clade in summary["clades"]}
        assert largest_gap(found, reference_clades(posterior)) < 0.04
        np.testing.assert_array_equal(read_matrix(tmp_path / "traits.nex").values, matrix.values)
        assert "xread" in (tmp_path / "traits.tnt").read_text()

    @pytest.mark.parametrize(
        ("engine", "protocol", "columns"),
        [("native", "standard-1", 128), ("UPGMA", "paper-2022", 3), ("nj", "standard-1", 128)],
    )
    def test_embeddings_become_traits(self, cli, embeddings, tmp_path, engine, protocol, columns):
        out, flags = (
            tmp_path / "out",
            ["--engine", engine, "--protocol", protocol, "--resamples", 3],
        )
        result = cli("tree", embeddings, "--out", out, *flags)
        assert result.code == 0
        assert read_matrix(out / "traits.nex").values.shape == (4, columns)
        assert ("Dus (eus)", "Dus fus") in clade_names(read_tree(out / "tree.nwk"))

    def test_an_unconverged_run_says_so_on_both_streams(self, cli, tmp_path):
        result = cli("tree", WEAK, "--out", tmp_path, "--moves", 1000)
        assert result.code == 0
        assert "NOT CONVERGED" in result.stdout
        assert "NOT CONVERGED" in result.stderr

    def test_a_second_run_may_read_the_traits_of_the_first(self, cli, tmp_path):
        cli("tree", WEAK, "--out", tmp_path, "--engine", "nj")
        traits = tmp_path / "traits.nex"
        traits.write_text(edited := traits.read_text() + "[my note]\n")
        assert cli("tree", traits, "--out", tmp_path, "--engine", "upgma").code == 0
        assert traits.read_text() == edited


class TestErrors:
    @pytest.mark.parametrize(
        ("flag", "value"),
        [("--engine", "beast"), ("--moves", 0), ("--birth-rate", "nan"), ("--seed", -1)],
    )
    def test_a_bad_flag_is_named(self, cli, tmp_path, flag, value):
        result = cli("tree", WEAK, "--out", tmp_path, flag, value)
        assert result.code == 2
        assert f"{flag} {value}" in result.stderr

    def test_unusable_traits_name_the_file(self, cli, tmp_path):
        (tmp_path / "flat.csv").write_text("taxon,size\na,1\nb,1\nc,1\n")
        result = cli("tree", tmp_path / "flat.csv", "--out", tmp_path / "out")
        assert result.code == 2
        assert "flat.csv: No trait differs" in result.stderr

    def test_a_name_that_no_tree_file_can_hold(self, cli, tmp_path):
        np.savez(tmp_path / "e.npz", embeddings=np.eye(3), labels=["a", "b", "M\udcfcller"])
        result = cli("tree", tmp_path / "e.npz", "--out", tmp_path / "out")
        assert result.code == 2
        assert "not UTF-8 text: 'M\\udcfcller'" in result.stderr

    def test_a_bare_array_is_told_how_to_be_saved(self, cli, tmp_path):
        np.save(tmp_path / "e.npy", np.eye(3))
        assert "numpy.savez" in cli("tree", tmp_path / "e.npy", "--out", tmp_path / "out").stderr

    def test_files_of_the_user_are_not_replaced(self, cli, tmp_path):
        (tmp_path / "tree.nwk").write_text("mine")
        for out in (tmp_path, tmp_path / "tree.nwk"):
            result = cli("tree", WEAK, "--out", out)
            assert result.code == 2
            assert "tree.nwk" in result.stderr
        assert (tmp_path / "tree.nwk").read_text() == "mine"
