import subprocess
import sys
from random import Random

import numpy as np
import pytest

from rovebench.embeddings import Embeddings
from rovebench.phylo.io.tree_files import parse_newick, read_tree
from rovebench.phylo.posterior.sample import TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.protocols import PAPER_2022, STANDARD_1
from rovebench.scores.chance import random_trees
from rovebench.scores.evaluation import evaluate, random_tree_scores
from tests.scores import plain

REFERENCE = parse_newick("((((a,b),c),d),((e,f),(g,h)));")
NEIGHBOUR_JOINING = InferenceSettings(engine="nj")


def photos_of(names, means):
    vectors = np.repeat(means, 3, axis=0)
    vectors = vectors + 1e-3 * np.random.default_rng(0).normal(size=vectors.shape)
    return Embeddings(vectors, tuple(np.repeat(names, 3).tolist()))


def along(tree):
    """Place the leaves so that each branch moves one step along an axis of its own."""
    return tree.membership().T.astype(float)


def engine_giving(trees, *, best=None, converged=True):
    def engine(matrix, settings):
        tree = best or trees[0]
        return TreeSample(matrix.taxa, tuple(trees), tree, tree, converged, moves=1, seconds=0)

    return engine


PERFECT = photos_of(REFERENCE.taxa, along(REFERENCE))


@pytest.mark.parametrize("protocol", [STANDARD_1, PAPER_2022], ids=lambda protocol: protocol.name)
def test_embeddings_that_follow_the_reference_score_perfectly(protocol):
    embeddings = photos_of([*REFERENCE.taxa, "new"], np.vstack([along(REFERENCE), [9] * 15]))
    result = evaluate(embeddings, REFERENCE, protocol=protocol, inference=NEIGHBOUR_JOINING)
    assert result.scores["recall_at_1"] == result.scores["map_at_r"] == 1
    assert result.scores["align"] == result.scores["relative_align"] == 0
    assert result.left_out == ("new",)
    assert set(result.scored_tree.taxa) == set(result.reference.taxa) == set(REFERENCE.taxa)


def test_without_a_usable_reference_there_are_no_tree_scores(caplog):
    star = parse_newick("(a,b,c,d,e);")
    for reference in (None, star):
        result = evaluate(PERFECT, reference, protocol=STANDARD_1)
        assert result.scores["nmi"] == 1
        assert "align" not in result.scores
        assert result.sample is result.converged is None
    assert "No tree is scored" in caplog.text
    assert random_tree_scores(star, PERFECT.labels, protocol=STANDARD_1) == {}


def test_the_control_is_what_the_random_trees_would_score():
    engine = engine_giving(random_trees(REFERENCE.taxa), converged=False)
    result = evaluate(PERFECT, REFERENCE, protocol=STANDARD_1, engine=engine)
    control = random_tree_scores(REFERENCE, PERFECT.labels, protocol=STANDARD_1)
    assert set(control) == {
        name for name in result.scores if "align" in name and "error" not in name
    }
    for name in ("align", "align_paper", "relative_align"):
        assert result.scores[name] == pytest.approx(control[name], abs=1e-12)
    assert result.converged is False


def test_scoring_imports_no_torch():
    code = "import sys, rovebench.scores.evaluation; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


class TestWaysToWinWithNoInsight:
    def test_a_star_tree(self):
        engine = engine_giving([parse_newick("(a,b,c,d,e,f,g,h);")])
        paper = evaluate(PERFECT, REFERENCE, protocol=PAPER_2022, engine=engine)
        standard = evaluate(PERFECT, REFERENCE, protocol=STANDARD_1, engine=engine)
        assert paper.scores[PAPER_2022.headline] == 0
        assert standard.scores[STANDARD_1.headline] > 1

    def test_correct_genera_joined_at_random(self, shared):
        reference = read_tree(shared / "data/rove_tree_11/reference_phylogeny.nwk")
        species = [f"{genus}_{epithet}" for genus in reference.taxa for epithet in ("x", "y")]
        stranger = plain.random_tree(reference.taxa, Random(0))
        genus_means = dict(zip(stranger.taxa, along(stranger), strict=True))
        embeddings = photos_of(species, [genus_means[name[:-2]] for name in species])

        paper = evaluate(embeddings, reference, protocol=PAPER_2022, inference=NEIGHBOUR_JOINING)
        assert len(paper.reference.taxa) == 88
        assert paper.scores["relative_align"] < 0.5
        standard = evaluate(embeddings, reference, protocol=STANDARD_1, inference=NEIGHBOUR_JOINING)
        assert len(standard.reference.taxa) == 44
        assert standard.scores["relative_align"] == pytest.approx(1, abs=0.1)

    def test_repeated_columns(self):
        embeddings = photos_of(REFERENCE.taxa, np.random.default_rng(1).normal(size=(8, 3)))
        repeated = Embeddings(np.tile(embeddings.vectors, 50), embeddings.labels)

        def traits_given_to_the_engine(embeddings, protocol):
            seen = []

            def engine(matrix, settings):
                seen.append(matrix.values)
                return engine_giving([REFERENCE])(matrix, settings)

            evaluate(embeddings, REFERENCE, protocol=protocol, engine=engine)
            return seen[0]

        assert traits_given_to_the_engine(repeated, PAPER_2022).shape == (8, 150)
        assert np.allclose(
            traits_given_to_the_engine(repeated, STANDARD_1),
            traits_given_to_the_engine(embeddings, STANDARD_1),
        )

    def test_a_lucky_map_tree(self):
        generator = Random(0)
        guesses = [plain.random_tree(REFERENCE.taxa, generator) for _ in range(200)]
        engine = engine_giving([REFERENCE, REFERENCE, *guesses], best=REFERENCE)
        paper = evaluate(PERFECT, REFERENCE, protocol=PAPER_2022, engine=engine)
        standard = evaluate(PERFECT, REFERENCE, protocol=STANDARD_1, engine=engine)
        assert paper.scores["align_paper"] == standard.scores["summary_relative_align"] == 0
        assert standard.scores["relative_align"] == pytest.approx(1, abs=0.06)
