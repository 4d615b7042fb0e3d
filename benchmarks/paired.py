"""Check a study's statistics by simulation: `python -m benchmarks.paired [STUDIES]`.

Prints how often equal methods are told apart, and how often a real difference is found.
"""

import sys
from functools import partial

import numpy as np

from rovebench.scores.paired import least_visible
from tests.scores.equal_methods import drawn, fitted, study_of

USUAL = (0.05, 0.035, 0.02)  # one method's deviation between folds of 20, 36 and 110 species
LOPSIDED = (0.055, 0.017, 0.01)
# How the scores come about, and whether the methods are declared as trained.
WORLDS = {
    "untrained": (partial(drawn, deviations=USUAL), False),
    "untrained, variances 30:3:1": (partial(drawn, deviations=LOPSIDED), False),
    "untrained, variances 100:1:1": (partial(drawn, deviations=(0.1, 0.01, 0.01)), False),
    "folds correlated by 1/3": (partial(drawn, deviations=USUAL, correlation=1 / 3), True),
    "folds correlated by 1/2": (partial(drawn, deviations=USUAL, correlation=1 / 2), True),
    "fitted learners": (fitted, True),
    "fitted learners, without the correction": (fitted, False),
    "fitted to noise": (partial(fitted, signal=0), True),
    "fitted to noise, without the correction": (partial(fitted, signal=0), False),
    "fitted to noise, one dataset": (partial(fitted, signal=0, species=[60]), True),
    "fitted to noise, five folds": (partial(fitted, signal=0, folds=5), True),
}


def false_alarms(studies: int) -> None:
    print("Equal methods told apart: one pair; any of 11 from the twelfth; any two ranks")
    for name, (world, trained) in WORLDS.items():
        rng, found = np.random.default_rng(0), []
        for _ in range(studies):
            study = study_of(world(rng, 12), trained=trained)
            pair = study.difference("1", "0").significant
            family = any(each.significant for each in study.versus("0").values())
            found.append((pair, family, max(study.ranks(map(str, range(12))).values()) > 1))
        print(f"{name:42}", *(f"{rate:6.1%}" for rate in np.mean(found, axis=0)))


def power(studies: int) -> None:
    print("The least visible difference, in deviations of a fold's difference in the smallest")
    print("dataset, and how often a difference of that size is found")
    for folds, methods, trained in [
        (folds, methods, trained)
        for folds in (3, 5)
        for methods in (2, 12)
        for trained in (False, True)
    ]:
        rng = np.random.default_rng(0)
        scores = [drawn(rng, methods, USUAL, folds) for _ in range(studies)]
        least = np.median(
            [least_visible(study_of(s, trained=trained).versus("0").values()) for s in scores]
        )
        for each in scores:
            each[1] += least
        seen = np.mean([study_of(s, trained=trained).versus("0")["1"].significant for s in scores])
        size = least / USUAL[0] / np.sqrt(2)
        print(f"{folds} folds, {methods:2} methods, trained {trained!s:5} {size:5.2f} {seen:6.1%}")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 2000
    false_alarms(count)
    power(count // 10)
