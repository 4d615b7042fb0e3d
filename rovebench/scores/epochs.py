"""Which epoch of a training is the one to report."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from rovebench.data.dataset import Split
from rovebench.protocols import Protocol

Point = TypeVar("Point", bound=Mapping[str, float])


def deciding_score(protocol: Protocol, select_by: str, split: Split) -> tuple[Split, str]:
    """Return the split and the score that choose the epoch which is reported for `split`."""
    return (split, "recall_at_1") if protocol.best_epoch == "each_split" else ("val", select_by)


def best_point(curves: Sequence[Point], split: Split, score: str) -> Point:
    """Return the trained epoch with the highest score: of equals, the first."""
    trained = (point for point in curves if point["epoch"] > 0)
    return max(trained, key=lambda point: point[f"{split}_{score}"])
