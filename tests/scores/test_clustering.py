import math

import numpy as np
import pytest

from rovebench.errors import InputError
from rovebench.protocols import PAPER_2022, STANDARD_1
from rovebench.scores.clustering import nmi, normalised_mutual_information


def species_blobs(spread, *, species=23, photos=954):
    generator = np.random.default_rng(0)
    labels = np.arange(photos) % species
    centres = generator.normal(size=(species, 16))
    return centres[labels] + spread * generator.normal(size=(photos, 16)), labels


def test_information_is_divided_by_the_arithmetic_mean_of_the_entropies():
    first, second = np.array([0, 0, 1, 1]), np.array([0, 0, 1, 2])
    assert normalised_mutual_information(first, second) == pytest.approx(1 / ((1 + 1.5) / 2))
    assert normalised_mutual_information(first, np.array([0, 1, 0, 1])) == 0


def test_separate_species_score_1_under_the_standard_protocol():
    assert nmi(*species_blobs(0.01), protocol=STANDARD_1, dataset_species=215) == 1


def test_the_papers_215_clusters_hold_perfect_embeddings_near_three_quarters():
    score = nmi(*species_blobs(0.01), protocol=PAPER_2022, dataset_species=215)
    equal_pure_clusters = 2 * math.log(23) / (math.log(23) + math.log(215))
    assert equal_pure_clusters < score < 0.78


def test_there_are_never_more_clusters_than_photos():
    score = nmi(
        *species_blobs(0.01, species=4, photos=16), protocol=PAPER_2022, dataset_species=215
    )
    assert score == pytest.approx(2 * math.log(4) / (math.log(4) + math.log(16)))


@pytest.mark.parametrize("protocol", [STANDARD_1, PAPER_2022], ids=lambda protocol: protocol.name)
class TestEitherProtocol:
    def test_the_order_of_rows_does_not_matter(self, protocol):
        vectors, labels = species_blobs(1.5, photos=230)
        score = nmi(vectors, labels, protocol=protocol)
        assert 0.3 < score < 0.9
        assert nmi(vectors[::-1], labels[::-1], protocol=protocol) == score

    def test_collapsed_embeddings_score_0(self, protocol):
        assert nmi(np.ones((40, 3)), np.arange(40) // 10, protocol=protocol) == 0


class TestErrors:
    def test_one_species(self):
        with pytest.raises(InputError, match="two or more species"):
            nmi(np.eye(3), "aaa", protocol=STANDARD_1)

    def test_fewer_species_in_the_dataset_than_in_the_split(self):
        with pytest.raises(InputError, match="alone have 3"):
            nmi(np.eye(3), "abc", protocol=PAPER_2022, dataset_species=2)
