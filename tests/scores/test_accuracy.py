import numpy as np
import pytest
from sklearn.metrics import top_k_accuracy_score

from rovebench.embeddings import Embeddings
from rovebench.scores.accuracy import accuracy, beats_chance, chance_accuracy

CLASSES = list("abcdefghij")


def test_accuracy_is_scikit_learns():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(300, 10)), tuple(rng.choice(CLASSES, 300))
    expected = {f"top_{k}": top_k_accuracy_score(labels, logits, k=k) for k in (1, 5)}
    assert accuracy(Embeddings(logits, labels, None), CLASSES) == pytest.approx(expected)


def test_a_constant_output_scores_as_a_guess():
    scores = accuracy(Embeddings(np.zeros((4, 10)), ("a",) * 4, None), CLASSES)
    assert scores == {"top_1": 0.1, "top_5": 0.5}


def test_chance_names_the_commonest_classes():
    assert chance_accuracy(list("aaaabcdefg")) == {"top_1": 0.4, "top_5": 0.8}


def test_beating_chance_takes_more_than_luck():
    # Of ten coins, all fall heads 1 time in 1,024, and nine or more 11 times.
    assert beats_chance(1.0, 0.5, 10)
    assert not beats_chance(0.9, 0.5, 10)
