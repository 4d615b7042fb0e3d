"""Plant wrong labels and copies among real photos, and count those that the report finds.

    python benchmarks/suspects.py PHOTOS [--backbone NAME] [--image-size N] [--embeddings FILE.npz]

`--embeddings` saves embedding all the photos again; it must come from the same model.
"""

import argparse
import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from rovebench.data.dataset import Photo, PhotoSet
from rovebench.data.images import load_photo
from rovebench.data.reading import read_photos
from rovebench.embeddings import Embeddings, read_embeddings
from rovebench.learning.photo_embedding import embed_photo_set
from rovebench.specimens.neighbours import Specimens
from rovebench.specimens.suspects import find_duplicates, find_mislabelled

ROUNDS, WRONG_SHARE = 20, 0.02
EDITS: dict[str, tuple[Callable[[Image.Image], Image.Image], int]] = {  # and the JPEG quality
    "saved again, quality 60": (lambda image: image, 60),
    "half the size": (lambda image: image.reduce(2), 85),
    "mirrored": (ImageOps.mirror, 85),
    "turned by 90 degrees": (lambda image: image.rotate(90, expand=True), 85),
    "3% cut from each edge": (lambda image: ImageOps.crop(image, min(image.size) * 3 // 100), 85),
}

Embed = Callable[[PhotoSet], Embeddings]


def wrong_labels(clean: Specimens, *, to_nearest: bool) -> str:
    generator = np.random.default_rng(1)
    count, kinds = len(clean.species), len(clean.names)
    apart = np.linalg.norm(clean.means[:, None] - clean.means, axis=2)
    np.fill_diagonal(apart, np.inf)
    planted = found = named = false = 0
    for _ in range(ROUNDS):
        rows = generator.choice(count, max(1, round(WRONG_SHARE * count)), replace=False)
        species = clean.species.copy()
        at_random = (species[rows] + generator.integers(1, kinds, len(rows))) % kinds
        species[rows] = apart.argmin(axis=1)[species[rows]] if to_nearest else at_random
        suspects = find_mislabelled(replace(clean, species=species))
        hits = [suspect for suspect in suspects if suspect.row in rows]
        planted, found = planted + len(rows), found + len(hits)
        named += sum(suspect.looks_like == clean.species[suspect.row] for suspect in hits)
        false += len(suspects) - len(hits)
    return (
        f"{found} of {planted} found ({found / planted:.0%}), {named} with the true species; "
        f"{false / ROUNDS:.1f} other photos flagged a round"
    )


def copies(photos: PhotoSet, clean: Embeddings, embed: Embed, each: int, folder: Path) -> None:
    generator = np.random.default_rng(1)
    originals = generator.choice(len(photos.photos), each * len(EDITS), replace=False).tolist()
    edits = [name for name in EDITS for _ in range(each)]
    planted = []
    for number, (row, name) in enumerate(zip(originals, edits, strict=True)):
        edit, quality = EDITS[name]
        file = folder / f"{number}.jpg"
        edit(load_photo(photos.root / photos.photos[row].id)).save(file, quality=quality)
        # Every other copy goes to a species drawn at random.
        species = clean.labels[generator.integers(len(clean.labels)) if number % 2 else row]
        planted.append(Photo(file.name, species, hashlib.sha256(file.read_bytes()).hexdigest()))
    added = embed(replace(photos, root=folder, photos=tuple(planted)))
    both = Embeddings(np.vstack([clean.vectors, added.vectors]), clean.labels + added.labels)
    files = [photos.root / photo.id for photo in photos.photos]
    files += [folder / photo.id for photo in planted]
    digests = [photo.digest for photo in (*photos.photos, *planted)]
    duplicates = find_duplicates(Specimens.of(both), files, digests)
    truth = {
        (len(clean.labels) + number, row): edits[number] for number, row in enumerate(originals)
    }
    found = Counter(truth.get((each.row, each.original)) for each in duplicates)
    for name in EDITS:
        print(f"Copies, {name}: {found[name]} of {each} found")
    print(f"Other pairs flagged: {found[None]}")
    for pair in duplicates:
        if (pair.row, pair.original) not in truth:
            print(f"  {pair.evidence}: {files[pair.original].name}, {files[pair.row].name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--embeddings", type=Path)
    parser.add_argument("--copies", type=int, default=20, help="of each kind")
    flags = parser.parse_args()

    def embed(photos: PhotoSet) -> Embeddings:
        return embed_photo_set(
            photos,
            backbone=flags.backbone,
            checkpoint=None,
            image_size=flags.image_size,
            on_progress=None,
        )

    photos = read_photos(flags.photos)
    clean = read_embeddings(flags.embeddings) if flags.embeddings else embed(photos)
    first, stored = embed(replace(photos, photos=photos.photos[:1])).vectors[0], clean.vectors[0]
    if (
        clean.ids != tuple(photo.id for photo in photos.photos)
        or first.shape != stored.shape
        or np.linalg.norm(first - stored) > 0.02 * np.linalg.norm(stored)
    ):
        parser.error(f"{flags.embeddings} is not of these photos, this backbone and this size")
    specimens = Specimens.of(clean)
    print(f"Labels as given: {len(find_mislabelled(specimens))} of {len(clean.labels)} flagged")
    print(f"Labels moved to any species: {wrong_labels(specimens, to_nearest=False)}")
    print(f"Labels moved to the most similar species: {wrong_labels(specimens, to_nearest=True)}")
    with tempfile.TemporaryDirectory() as folder:
        copies(photos, clean, embed, flags.copies, Path(folder))


if __name__ == "__main__":
    main()
