import numpy as np
import pytest

from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.protocols import protocol_named
from rovebench.scores.evaluation import evaluate
from rovebench_leaderboard.jobs import scored_columns
from rovebench_leaderboard.scoring import Scorer, Seed
from rovebench_leaderboard.statistics import difference, estimate
from rovebench_leaderboard.views import SCORES
from tests.services.leaderboard import toy

BLURRED = toy.vectors(noise=0.8)


def score(*matrices, **definition):
    seeds = [Seed(f"seed {number}", matrix) for number, matrix in enumerate(matrices)]
    return Scorer(toy.definition(**definition)).score(seeds, deterministic=len(seeds) == 1)


@pytest.mark.parametrize("protocol", ["standard-1", "paper-2022"])
def test_the_scores_are_those_of_evaluate(protocol):
    embeddings, tree = Embeddings(BLURRED, tuple(toy.LABELS)), parse_newick(toy.TREE)
    wanted = evaluate(embeddings, tree, protocol=protocol_named(protocol), dataset_species=9).scores
    for name, spread in score(BLURRED, protocol=protocol).spreads.items():
        found = estimate(name, spread)
        assert found.mean == pytest.approx(wanted[name])
        assert found.low < found.mean < found.high


@pytest.mark.slow
def test_near_copies_of_one_seed_gain_nothing_on_it():
    jitter = np.random.default_rng(0).normal(0, 1e-5, (3, *BLURRED.shape))
    lone, copies = score(BLURRED).spreads, score(*(BLURRED + jitter)).spreads
    for name in SCORES:
        widths = [(e := estimate(name, s[name])).high - e.low for s in (lone, copies)]
        assert widths[1] > 0.95 * widths[0] > 0.05, name
        assert difference(name, copies[name], lone[name]).better == "tied"


def test_no_photo_is_its_own_neighbour_in_a_resample():
    """Among random vectors, copies of photos would lift R@1 from under 1/8 to over a half."""
    recalls = score(np.random.default_rng(0).normal(size=(48, 16))).spreads["recall_at_1"].resampled
    assert 0 < np.mean(recalls) < 0.2


def test_with_two_photos_a_species_only_the_tree_scores_have_intervals():
    photos = toy.definition().photos[::3]
    spreads = score(BLURRED[::3], photos=photos).spreads
    with_interval = [name for name in SCORES if estimate(name, spreads[name]).low is not None]
    assert with_interval == ["relative_align", "align", "align_paper"]


def test_a_resample_that_is_blind_scores_as_chance():
    one_odd_photo = np.zeros((48, 2))
    one_odd_photo[0] = 1
    assert 1.0 in score(one_odd_photo, tree_moves=2000).spreads["relative_align"].resampled


def test_an_unconverged_tree_is_scored_but_unranked():
    stored = scored_columns(score(BLURRED, tree_moves=1000), "relative_align", deterministic=True)
    assert stored["unranked"] == "The tree did not converge for seed 0."
    assert stored["estimates"]["relative_align"]["mean"] > 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"reference": "(a,b,(c,d));"}, "no tree score"),
        ({"reference": f"({','.join(map(repr, toy.SPECIES))});"}, "leaves all relationships"),
        ({"reference": "((a,b"}, "The reference: "),
        ({"photos": toy.definition().photos[6:]}, "differ in Genus0 sp"),
        ({"photos": toy.definition().photos[::6]}, "two photos"),
        ({"photos": toy.definition().photos * 2}, "listed twice"),
        ({"dataset_species": 5}, "dataset_species"),
    ],
)
def test_a_benchmark_that_could_score_nothing_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        Scorer(toy.definition(**changes))
