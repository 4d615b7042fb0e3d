"""Which photos make which tips, settled before any slow work, and what must be said of it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from rovebench.data.rows import Where, embeddings_where, known_columns
from rovebench.embeddings import Embeddings, number_species
from rovebench.errors import InputError, listing
from rovebench.names import is_undetermined, match_names
from rovebench.phylo.placement.probabilities import LEAST_KNOWN
from rovebench.phylo.traits import TraitMatrix
from rovebench.traits.estimate import Selection
from rovebench.traits.groups import group_rows, number_views
from rovebench.traits.tips import Tips
from rovebench.traits.views import comparable_groups, views_of_species

logger = logging.getLogger(__name__)


def selected(
    data: Embeddings | TraitMatrix,
    *,
    where: Where,
    by: str | None,
    joins_views: bool,
    unreadable: Mapping[str, str] | None = None,
    places: bool = True,
) -> tuple[Embeddings | TraitMatrix, Selection]:
    """Return the chosen rows, whose numbers play no part. `unreadable` is that of a `PhotoSet`."""
    if isinstance(data, TraitMatrix):
        if where or by:
            raise InputError("A matrix has no photos to choose from. Leave out --where and --by.")
        return data, Selection(Tips.named(data.taxa))
    rows = embeddings_where(data.settled(), where)
    tips, skipped = Tips.of(rows, by), unreadable or {}
    if not tips.species:
        raise InputError("Every specimen is undetermined. Add some whose species is known.")
    labelled = tips.labelled(rows)
    kept = match_names(skipped.values(), set(data.labels)) if skipped else {}
    lost = sorted(
        {name for name in skipped.values() if not (name in kept or is_undetermined(name))}
    )
    notes = [
        *_about_unreadable(skipped, lost),
        *_about_views(labelled, joins_views),
        *_about_sexes(labelled, tips),
        *_about_undetermined(labelled, tips, places),
    ]
    for note in notes:
        logger.warning("%s", note)
    chosen = {title: (v,) if isinstance(v, str) else tuple(v) for title, v in where.items()}
    return rows, Selection(tips, chosen, tuple(skipped), tuple(lost), tuple(notes))


def placeable_rows(labelled: Embeddings) -> np.ndarray:
    """Return a mask of the undetermined photos in whose view enough species are known."""
    determined, views = labelled.is_determined(), number_views(labelled)
    _, tips = number_species(labelled.labels)
    known = views_of_species(tips, views)[np.unique(tips[determined])].sum(axis=0)
    return ~determined & (known[views] >= LEAST_KNOWN)


def _about_unreadable(skipped: Mapping[str, str], lost: list[str]) -> Iterator[str]:
    if skipped:
        yield f"Photos that cannot be read are left out ({len(skipped)}): {listing(skipped, 10)}."
    if lost:
        yield f"Species with no readable photo are missing from the tree: {listing(lost)}."


def _about_views(labelled: Embeddings, joins_views: bool) -> Iterator[str]:
    if labelled.views is not None:
        labelled = labelled.take(labelled.is_determined())
    (names, tips), views = number_species(labelled.labels), number_views(labelled)
    if labelled.views is None or not views.max():
        return
    if not joins_views:
        yield "The protocol averages all photos of a species, whatever their view or specimen."
        return
    has = views_of_species(tips, views)
    titles = [labelled.views[rows[0]] or "unnamed" for rows in group_rows(views)]
    if (groups := comparable_groups(has)).max():
        one, other = (
            f"{listing([names[tip] for tip in members], 3)} "
            f"({listing(np.compress(has[members].any(axis=0), titles), 3)})"
            for members in group_rows(groups)[:2]
        )
        raise InputError(
            f"Views are compared like with like, but {one} share none with {other}, and no "
            "species has both. Mend the views' names, or choose one with --where view=NAME."
        )
    if len(lacking := np.flatnonzero(~has.all(axis=1))):
        gaps = (
            f"{names[tip]} (no {listing(np.compress(~has[tip], titles), 3)})" for tip in lacking
        )
        yield f"Species that lack a view are compared by those that they have: {listing(gaps, 10)}."


def _about_sexes(labelled: Embeddings, tips: Tips) -> Iterator[str]:
    sexes = defaultdict(set)
    for tip, sex in zip(tips.of_rows, known_columns(labelled).get("sex", ()), strict=False):
        if sex and tip in tips.species:
            sexes[tip].add(sex)
    if tips.by == "sex" or len(set().union(*sexes.values())) < 2:
        return
    mixed = {tips.species[tip] for tip, found in sexes.items() if len(found) > 1}
    fact = (
        f"The sexes are averaged in {len(mixed)} of {len({*tips.species.values()})} species."
        if mixed
        else "Some tips stand for one sex, and some for another."
    )
    yield f"{fact} If they look unlike, give each its tip with --by sex, or use --where sex=male."


def _about_undetermined(labelled: Embeddings, tips: Tips, places: bool) -> Iterator[str]:
    if not tips.undetermined:
        return
    if not places:
        yield f"Undetermined specimens are left out: {listing(tips.undetermined.values(), 10)}."
        return
    placed = {tips.of_rows[row] for row in np.flatnonzero(placeable_rows(labelled))}
    if names := [tips.undetermined[tip] for tip in tips.undetermined if tip in placed]:
        yield f"Undetermined specimens join no species, and are each placed: {listing(names, 10)}."
    if names := [tips.undetermined[tip] for tip in tips.undetermined if tip not in placed]:
        yield (
            f"Undetermined specimens are left out, since placing needs {LEAST_KNOWN} species in "
            f"one of their views: {listing(names, 10)}."
        )
