import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from rovebench.errors import InputError
from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.io.matrix_files import read_matrix
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import clade_names
from rovebench.phylo.traits import TraitMatrix
from tests.phylo.posteriors import clades_of, largest_gap, names, reference, simulated

ENGINES = ["native", "upgma", "nj"]


def infer(values, **settings):
    values = np.array(values)
    return infer_tree(TraitMatrix(names(len(values)), values), InferenceSettings(**settings))


class TestWorkedExamples:
    @pytest.mark.parametrize("engine", [*ENGINES, "revbayes"])
    def test_two_taxa_have_one_tree(self, engine):
        sample = infer([[0, 1], [1, 3]], engine=engine)
        assert sample.converged
        assert [tree.parents.tolist() for tree in sample.trees] == [[2, 2, -1]]

    @pytest.mark.parametrize("engine", ENGINES)
    def test_three_taxa(self, engine):
        sample = infer(np.repeat([[0.0], [5.0], [0.1]], 8, axis=1), engine=engine)
        assert sample.converged
        assert clades_of(sample)["t00", "t02"] > 0.99

    @pytest.mark.parametrize("engine", ENGINES)
    def test_identical_taxa_form_a_clade_of_no_age(self, engine):
        sample = infer(simulated(7, 128).values[[0, 0, 0, 1, 2, 3, 4, 5, 6]], engine=engine)
        assert sample.converged
        assert sample.summary_tree.lengths[:3] == pytest.approx(0, abs=1e-9)
        if engine == "native":
            assert clades_of(sample)["t00", "t01", "t02"] == 1
            assert clades_of(sample)["t00", "t01"] == pytest.approx(1 / 3, abs=0.04)

    def test_constant_traits_count_and_so_sharpen_the_posterior(self):
        values = simulated(8, 6).values
        plain, padded = infer(values), infer(np.pad(values, ((0, 0), (0, 122))))
        assert padded.converged
        assert padded.map_probability > 3 * plain.map_probability

    def test_the_birth_rate_changes_a_diffuse_posterior(self):
        matrix, _ = reference("weak6")
        slow, fast = (infer_tree(matrix, InferenceSettings(birth_rate=rate)) for rate in (1, 3))
        assert largest_gap(clades_of(slow), clades_of(fast)) == pytest.approx(0.08, abs=0.03)

    def test_a_taxon_without_traits_is_named_and_left_unplaced(self, caplog):
        values = simulated(6, 64).values
        values[2] = np.nan
        sample = infer(values)
        assert "No trait is known for t02" in caplog.text
        assert all(p < 0.4 for clade, p in clades_of(sample).items() if clade[1:] == ("t02",))

    def test_a_real_matrix_with_missing_values(self, shared):
        sample = infer_tree(read_matrix(shared / "formats/matrices/primates_missing.nex"))
        assert sample.converged
        assert len(clade_names(sample.summary_tree)) == 22

    def test_a_long_run_keeps_a_thousand_trees(self):
        sample = infer(simulated(5, 4).values)
        assert (len(sample.trees), sample.trace.sigma2.shape) == (1000, (4, 1000))

    def test_importing_the_interface_loads_no_compiler(self):
        code = "import sys, rovebench.phylo.engines.inference\n"
        code += "print({'numba', 'torch'} & set(sys.modules))"
        assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


class TestErrors:
    @pytest.mark.parametrize("engine", ENGINES)
    @pytest.mark.parametrize(
        ("values", "message"),
        [
            ([[1.0, 2.0]], "from 2 to 5,000 taxa, not 1"),
            (np.arange(5001.0)[:, None], "not 5,001"),
            (np.ones((4, 3)), "No trait differs"),
            (np.ones((4, 0)), "No trait differs"),
            (np.full((4, 3), np.nan), "No trait differs"),
            ([[0], [np.inf], [1]], "Infinite traits in t01"),
            ([[0], [1e200], [1]], "Rescale"),
            ([1.0, 2.0, 3.0], "one row for each taxon"),
        ],
    )
    def test_unusable_traits(self, engine, values, message):
        with pytest.raises(InputError, match=message):
            infer(values, engine=engine)

    def test_repeated_taxa_are_named(self):
        with pytest.raises(InputError, match="Aus_bus and aus bus"):
            infer_tree(TraitMatrix(("Aus_bus", "c", "aus bus"), np.eye(3)))

    def test_a_distance_needs_a_shared_trait(self):
        with pytest.raises(InputError, match="t00 and t02 share no known trait"):
            infer([[1, np.nan], [2, 3], [np.nan, 4]], engine="nj")

    @pytest.mark.parametrize(
        "fields", [{"sed": 1}, {"moves": 0}, {"birth_rate": np.nan}, {"chains": 1}, {"seed": -1}]
    )
    def test_bad_settings(self, fields):
        with pytest.raises(ValidationError):
            InferenceSettings(**fields)
