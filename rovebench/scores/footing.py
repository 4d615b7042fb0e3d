"""The one rule for which scores may be ranked together. See docs/protocols.md."""

from collections.abc import Iterable
from typing import NamedTuple


class Footing(NamedTuple):
    """What must be equal in scores that are compared. Each must also have converged."""

    protocol: str
    fingerprint: str
    departures: tuple[str, ...] = ()  # of a `Result`, or from `Protocol.departures`


def why_not_together(footings: Iterable[Footing]) -> str | None:
    """Say why scores of one dataset and fold may not be ranked together, if that is so.

    Scores that depart from their protocol in the same way compare with each other alone.
    """
    distinct = set(footings)
    if len(protocols := sorted({footing.protocol for footing in distinct})) > 1:
        return f"Their protocols differ: {' and '.join(protocols)}."
    if len(prints := sorted({footing.fingerprint for footing in distinct})) > 1:
        shown = " and ".join(fingerprint[:12] for fingerprint in prints)
        return f"Their photos, splits or trees differ: the fingerprints are {shown}."
    if len(distinct) > 1:
        reasons = sorted({reason for footing in distinct for reason in footing.departures})
        return f"Some depart from {protocols[0]}. {' '.join(reasons)}"
    return None
