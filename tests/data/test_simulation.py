import numpy as np
import pytest
from scipy.spatial.distance import pdist

from rovebench.data.images import load_photo
from rovebench.data.opening import read_dataset
from rovebench.data.reading.survey import survey_dataset
from rovebench.data.simulation.evolution import evolve_traits, simulate_dataset, simulate_tree
from rovebench.errors import InputError

SMALL = {"species": 10, "photos_per_species": 2, "image_size": 32}


def shared_lengths(tree):
    under = tree.membership()
    return under.T @ (under * tree.lengths[:, None])


def test_traits_vary_as_brownian_motion_on_a_tree_of_age_one():
    rng = np.random.default_rng(0)
    tree = simulate_tree(10, rng)
    assert np.diag(shared_lengths(tree)) == pytest.approx(1)
    # The standard error of each covariance is at most 0.01.
    assert np.cov(evolve_traits(tree, 20_000, rng)) == pytest.approx(shared_lengths(tree), abs=0.04)


def test_relatives_look_alike(tmp_path):
    simulate_dataset(tmp_path, species=30, photos_per_species=4, image_size=48)
    survey = survey_dataset(tmp_path)
    assert (survey.problems.warnings, survey.dataset.simulated) == ([], True)
    tree = survey.dataset.reference
    centres = {name: [] for name in tree.taxa}
    for photo in survey.dataset.photos:
        centre = np.asarray(load_photo(tmp_path / photo.id))[16:32, 20:28]
        centres[photo.species].append(centre.reshape(2, -1, 3).mean(axis=1).ravel())
    apart = pdist([np.mean(colours, axis=0) for colours in centres.values()])
    kinship, pairs = shared_lengths(tree), np.triu_indices(30, 1)
    rng = np.random.default_rng(0)
    orders = [np.arange(30), *(rng.permutation(30) for _ in range(999))]
    # A Mantel test: the true names explain the colours better than any shuffle of them.
    assert np.argmin([kinship[np.ix_(order, order)][pairs] @ apart for order in orders]) == 0


def test_a_seed_gives_one_dataset_and_replaces_an_earlier_one(tmp_path):
    fingerprints = []
    for seed in (1, 2, 1):
        simulate_dataset(tmp_path, seed=seed, **SMALL)
        fingerprints.append(read_dataset(tmp_path).fingerprint)
    assert fingerprints[0] == fingerprints[2] != fingerprints[1]


class TestErrors:
    def test_a_real_dataset_is_not_overwritten(self, clean):
        before = read_dataset(clean).fingerprint
        with pytest.raises(InputError, match="new or empty folder"):
            simulate_dataset(clean, **SMALL)
        assert read_dataset(clean).fingerprint == before

    def test_a_file_added_to_a_simulation_is_not_lost(self, tmp_path):
        simulate_dataset(tmp_path, **SMALL)
        mine = next((tmp_path / "images").iterdir()) / "mine.jpg"
        mine.touch()
        with pytest.raises(InputError, match=r"mine\.jpg"):
            simulate_dataset(tmp_path, **SMALL)
        assert mine.exists()

    @pytest.mark.parametrize("option", [{"species": 9}, {"image_size": 10**5}, {"seed": -1}])
    def test_values_out_of_range(self, tmp_path, option):
        with pytest.raises(InputError, match="Choose"):
            simulate_dataset(tmp_path / "new", **option)
        assert not (tmp_path / "new").exists()
