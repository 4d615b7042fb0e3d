"""Comparing a copy of a published dataset with what its makers published."""

from collections import Counter
from collections.abc import Mapping

from rovebench.data.catalogue import Published
from rovebench.data.dataset import PhotoSet, Split


def differences(
    published: Published,
    photos: PhotoSet,
    split_of: Mapping[str, Split],
    *,
    lacks_tree: bool = False,
) -> list[str]:
    """Return a warning for each way in which this copy is not the paper's dataset."""
    in_split = Counter(split_of.get(photo.species) for photo in photos.photos)
    counts = {
        "photos": (len(photos.photos), published.images),
        "classes": (len(photos.species), published.classes),
    }
    for split, images in (published.split_images or {}).items():
        counts[f"{split} photos"] = (in_split[split], images)
    fetch = f"rovebench data fetch {published.name} --from PATH"
    warnings = []
    if wrong := [f"{n:,} {what}, not {due:,}" for what, (n, due) in counts.items() if n != due]:
        warnings.append(
            f"This copy of {published.name} has {'; '.join(wrong)}. Its scores cannot be compared "
            f"with published ones. Replace it with: {fetch}"
        )
    if published.has_tree and lacks_tree:
        warnings.append(
            f"This copy of {published.name} has no reference tree, so no tree is scored. It needs "
            f"{published.what_to_get}. Add the tree's file with: {fetch}"
        )
    return warnings
