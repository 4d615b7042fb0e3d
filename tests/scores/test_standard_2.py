import subprocess
import sys
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.protocols import PAPER_2022, STANDARD_1, STANDARD_2
from rovebench.scores.chance import yule_tree
from rovebench.scores.epochs import EpochScorer, best_point
from rovebench.scores.evaluation import evaluate, infer_quietly
from rovebench.scores.footing import Footing, why_not_together
from rovebench.scores.posterior_means import monte_carlo_error
from rovebench.scores.records import ResultRecord
from rovebench.traits.leaves import leaf_traits
from tests.scores.test_evaluation import PERFECT, REFERENCE, along, engine_giving, photos_of

NOISE = Embeddings(np.random.default_rng(0).normal(size=(8, 40)), REFERENCE.taxa)
# Names in the order of the tree, as those of real genera partly are.
NAMES = [f"s{number:02}" for number in range(16)]
IN_ORDER = parse_newick(
    "(((({},{}),({},{})),(({},{}),({},{}))),((({},{}),({},{})),(({},{}),({},{}))));".format(*NAMES)
)


def scored(embeddings, reference=REFERENCE, **settings):
    inference = InferenceSettings(threads=1, **settings)
    return evaluate(embeddings, reference, protocol=STANDARD_2, inference=inference)


def epoch_scorer(reference, select_by="map_at_r"):
    return EpochScorer(SimpleNamespace(reference=reference, genera=None), STANDARD_2, select_by)


class TestMonteCarloError:
    @pytest.mark.parametrize("memory", [0, 0.9])
    def test_it_allows_for_autocorrelation(self, memory):
        noise = np.random.default_rng(0).normal(size=(30, 8, 1100))
        errors = [monte_carlo_error(run[:, 100:]) for run in lfilter([1], [1, -memory], noise)]
        assert np.mean(errors) == pytest.approx(1 / (1 - memory) / np.sqrt(8000), rel=0.15)

    def test_it_allows_for_chains_in_different_modes(self):
        chains = np.repeat([[0.0], [0.0], [0.0], [1.0]], 250, axis=1)
        assert monte_carlo_error(chains) >= 0.25
        assert monte_carlo_error(np.ones((4, 250))) == 0

    @pytest.mark.slow
    def test_it_is_the_spread_over_seeds(self):
        runs = [scored(NOISE, seed=seed, moves=20_000).scores for seed in range(20)]
        for name in ("align", "align_paper", "relative_align"):
            error = np.mean([run[f"{name}_error"] for run in runs])
            assert 0.6 < np.std([run[name] for run in runs], ddof=1) / error < 1.4

    def test_only_means_over_the_posterior_have_one(self):
        short = InferenceSettings(moves=2000)
        for protocol, count in ((STANDARD_1, 3), (PAPER_2022, 0)):
            scores = evaluate(PERFECT, REFERENCE, protocol=protocol, inference=short).scores
            assert sum(name.endswith("_error") for name in scores) == count

    def test_it_decides_the_ranking_whatever_the_clades_do(self, caplog):
        def engine(matrix, settings):
            return replace(infer_quietly(matrix, settings), converged=False)

        result = evaluate(PERFECT, REFERENCE, protocol=STANDARD_2, engine=engine)
        assert result.ranked
        assert result.scores["summary_relative_align"] == 0
        assert not caplog.text

        short = scored(NOISE, moves=1000)
        assert short.scores["relative_align_error"] > 0.005
        assert short.ranked is short.converged is False
        assert "NOT CONVERGED" in caplog.text

    @pytest.mark.slow
    def test_runs_are_pooled_where_one_has_too_few_trees(self):
        equally_far = Embeddings(np.eye(5), tuple("abcde"))
        result = scored(equally_far, parse_newick("((a,b),c,(d,e));"))
        assert result.ranked
        assert result.scores["relative_align"] == pytest.approx(1, abs=0.05)


class TestDepartures:
    @pytest.mark.parametrize("protocol", [STANDARD_1, STANDARD_2, PAPER_2022], ids=lambda p: p.name)
    @pytest.mark.parametrize(
        ("settings", "cause"),
        [({"engine": "nj"}, "engine is nj"), ({"birth_rate": 2, "moves": 500}, "birth rate is 2")],
    )
    def test_another_engine_or_birth_rate_is_marked(self, protocol, settings, cause):
        inference = InferenceSettings(**settings)
        result = evaluate(PERFECT, REFERENCE, protocol=protocol, inference=inference)
        stored = ResultRecord.of(result, protocol.name, PERFECT).model_dump_json()
        for each in (result, ResultRecord.model_validate_json(stored).result()):
            assert cause in each.departures[0]
            assert not each.ranked

    def test_revbayes_samples_only_the_older_model(self):
        assert not STANDARD_1.departures("revbayes")
        assert STANDARD_2.departures("revbayes")

    def test_only_scores_on_one_footing_go_together(self):
        plain = Footing("standard-1", "abc")
        by_nj = plain._replace(departures=STANDARD_1.departures("nj"))
        assert why_not_together([plain, plain]) is why_not_together([by_nj, by_nj]) is None
        assert "engine is nj" in why_not_together([plain, by_nj])
        assert "protocols" in why_not_together([plain, Footing("standard-2", "abc")])
        assert "abc and abd" in why_not_together([plain, Footing("standard-1", "abd")])


class TestOnePhotoASpecies:
    LONE = Embeddings(along(REFERENCE), REFERENCE.taxa)

    def test_only_the_tree_is_scored(self):
        result = scored(self.LONE)
        assert all("align" in name for name in result.scores)
        assert (result.queries_without_match, result.ranked) == (8, True)
        with pytest.raises(InputError, match="Nothing can be scored"):
            scored(self.LONE, None)

    def test_the_tree_chooses_the_epoch(self):
        generator = np.random.default_rng(0)
        brownian = along(IN_ORDER) @ generator.normal(size=(31, 500))
        epochs = [generator.normal(size=(16, 9)), brownian, generator.normal(size=(16, 9))]
        score = epoch_scorer(IN_ORDER)
        curves = [
            {
                "epoch": n,
                "val_relative_align": score(Embeddings(v, IN_ORDER.taxa))["relative_align"],
            }
            for n, v in enumerate(epochs, start=1)
        ]
        assert best_point(curves, "val", "map_at_r") == {"epoch": 2, "val_relative_align": 0}
        with pytest.raises(InputError, match="to choose an epoch by"):
            best_point([{"epoch": 1} | epoch_scorer(None)(self.LONE)], "val", "map_at_r")

    def test_choosing_epochs_imports_neither_scipy_nor_faiss(self):
        code = "import sys, rovebench.scores.epochs\n"
        code += "assert not {'scipy', 'faiss'} & {*sys.modules}"
        assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


class TestWaysToWinWithNoInsight:
    @pytest.mark.parametrize(
        "change",
        [
            lambda v: np.tile(v, 50),
            lambda v: np.pad(v, ((0, 0), (0, 500))),
            lambda v: 1e20 * v,
            lambda v: 1e-20 * (v + 5),
        ],
        ids=["repeated", "padded", "enlarged", "shrunk"],
    )
    def test_columns_and_scale(self, change):
        few = replace(NOISE, vectors=NOISE.vectors[:, :3])
        plain = leaf_traits(few, protocol=STANDARD_2)
        changed = leaf_traits(replace(few, vectors=change(few.vectors)), protocol=STANDARD_2)
        assert changed.values.shape == (8, 3)
        assert np.allclose(changed.values, plain.values)

    def test_few_columns_weigh_as_much_as_many(self):
        for columns in (1, 3, 40):
            traits = leaf_traits(
                replace(NOISE, vectors=NOISE.vectors[:, :columns]), protocol=STANDARD_2
            )
            assert traits.weight * traits.values.shape[1] == pytest.approx(64)
            assert traits.weight * (traits.values**2).sum() == pytest.approx(64 * 8)

    def test_one_column_for_each_species_shows_no_order_of_names(self):
        names = tuple(f"s{number:03}" for number in range(140))
        distances = pdist(leaf_traits(Embeddings(np.eye(140), names), protocol=STANDARD_2).values)
        assert np.ptp(distances) < 1e-9

    def test_a_collapsed_model(self):
        with pytest.raises(InputError, match="collapsed"):
            scored(replace(NOISE, vectors=np.ones((8, 4))))

    @pytest.mark.parametrize("outlier", [1.0, 1e25])
    def test_tied_species_and_one_outlier(self, outlier):
        vectors = np.zeros((16, 2))
        vectors[5] = outlier
        tied = Embeddings(vectors, tuple(NAMES))
        assert scored(tied, IN_ORDER, moves=40_000).scores["relative_align"] > 0.9
        assert epoch_scorer(IN_ORDER)(tied)["relative_align"] > 0.8

    @pytest.mark.parametrize("columns", [1, 500])
    def test_noise_that_makes_the_posterior_sharp_or_flat(self, columns):
        draws = np.random.default_rng(0).normal(size=(8, 16, columns))
        results = [scored(Embeddings(v, tuple(NAMES)), IN_ORDER, moves=10_000) for v in draws]
        assert np.mean([r.scores["relative_align"] for r in results]) == pytest.approx(1, abs=0.08)

    def test_the_order_of_tied_rows(self):
        labels = np.repeat(["a", "b", "c"], [9, 3, 3])
        orders = (labels, labels[::-1], np.random.default_rng(0).permutation(labels))
        found = [scored(Embeddings(np.ones((15, 2)), tuple(o)), None).scores for o in orders]
        assert len({(scores["recall_at_1"], scores["map_at_r"]) for scores in found}) == 1

    def test_recognising_the_specimen(self):
        # Two views of each specimen are alike, and the next specimen is of the other species.
        labels, places = tuple("aabbaabbcc"), np.repeat([0, 1, 10, 11, 30.0], 2)[:, None]
        rows = Embeddings(places, labels, specimens=tuple("1122334455"))
        assert evaluate(rows, None, protocol=STANDARD_1).scores["recall_at_1"] == 1
        result = scored(rows, None)
        assert result.scores["recall_at_1"] == 0
        assert result.scores["map_at_r"] == 0
        assert result.queries_without_match == 2
        assert epoch_scorer(None)(rows) == {"recall_at_1": 0, "map_at_r": 0}

    def test_a_model_fitted_to_the_test_species(self):
        result = scored(replace(PERFECT, fitted_species=("a",)))
        assert result.converged
        assert not result.ranked

    def test_a_star_tree(self):
        star = engine_giving([parse_newick("(a,b,c,d,e,f,g,h);")])
        result = evaluate(PERFECT, REFERENCE, protocol=STANDARD_2, engine=star)
        assert result.scores[STANDARD_2.headline] > 1

    def test_correct_genera_joined_at_random(self):
        genera = [f"Genus{letter}" for letter in "abcdefghijklmnopqrst"]
        reference, stranger = (yule_tree(genera, Random(seed)) for seed in (1, 2))
        species = [f"{genus} {epithet}" for genus in stranger.taxa for epithet in "xy"]
        embeddings = photos_of(species, np.repeat(along(stranger), 2, axis=0))
        result = scored(embeddings, reference, moves=20_000)
        assert len(result.reference.taxa) == 20
        assert result.scores["relative_align"] == pytest.approx(1, abs=0.15)
