"""Getting the files that a recipe names, and making sure that they are the makers' own."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rovebench.data.catalogue import Download
from rovebench.data.published.download import download
from rovebench.data.published.patterns import tail
from rovebench.data.published.recipes import Recipe
from rovebench.data.published.sources import files_at
from rovebench.errors import InputError

_MOST_TREE_BYTES = 50_000_000


@dataclass(frozen=True)
class Gathered:
    photos: list[Path]  # in the order of their paths
    labels: Path | None
    tree: Path | None


def checksum_of(files: Iterable[tuple[str, Path]]) -> str:
    """Hash what `sha256sum` prints for these paths, in their order as bytes.

    An archive that a host makes on request has no lasting checksum, but its files have.
    """
    lines = sorted({(name.encode(errors="surrogateescape"), _sha256(file)) for name, file in files})
    listing = b"".join(b"%s  %s\n" % (digest.encode(), name) for name, digest in lines)
    return f"sha256:{hashlib.sha256(listing).hexdigest()}"


def gather(recipe: Recipe, sources: Sequence[Path], downloads: Path, work: Path) -> Gathered:
    """Take the files from `sources`, or else from `downloads`, and download what is not there."""
    pattern, photos, tree = recipe.pattern, recipe.photos, recipe.tree
    tables = [part.file for part in (recipe.labels, tree) if part and part.file]

    def name_of(file: Path) -> str | None:
        if pattern.labels(file) is not None:
            return tail(file, pattern.parts)
        return next((name for name in tables if tail(file, name.count("/") + 1) == name), None)

    def checked(files: list[Path], origin: object, fresh: Path | None = None) -> Gathered:
        chosen = [(name, file) for file in files if (name := name_of(file))]
        named = dict(sorted(chosen))
        matches = [file for name, file in named.items() if name not in tables]
        if lacking := [photos.files] * (not matches) + [t for t in tables if t not in named]:
            if fresh and photos.checksum:  # without one, the recipe is still being written
                fresh.unlink()
            raise InputError(
                f"Found no {' and no '.join(lacking)} in {origin}. Check these paths against "
                f"{photos.url}, and give that archive or its folder."
            )
        _require("photos.checksum", photos.checksum, checksum_of(chosen), origin, fresh)
        labels = named[recipe.labels.file] if recipe.labels else None
        return Gathered(matches, labels, named[tree.file] if tree and tree.file else None)

    places = sources or [downloads]
    files = [f for at, place in enumerate(places) for f in files_at(place, work / str(at), name_of)]
    tree_file = None
    if tree and tree.url:  # first, as it is small
        wanted = Download(tree.url, _MOST_TREE_BYTES)
        at_hand = [f for f in (*files, downloads / wanted.name) if f.name == wanted.name]
        earlier = next(filter(Path.exists, at_hand), None)
        tree_file = earlier or download(wanted, downloads)
        found, fresh = f"sha256:{_sha256(tree_file)}", None if earlier else tree_file
        _require("tree.checksum", tree.checksum, found, earlier or tree.url, fresh)
    archive = Download(photos.url, photos.most_megabytes * 10**6)
    if sources or any(map(name_of, files)) or (downloads / archive.name).exists():
        gathered = checked(files, ", ".join(map(str, places)))
    else:
        fresh = download(archive, downloads)
        try:
            files = files_at(fresh, work / "download", name_of)
        except InputError:
            fresh.unlink()  # or the next attempt would find it
            raise
        gathered = checked(files, photos.url, fresh)
    return replace(gathered, tree=gathered.tree or tree_file)


def _require(setting: str, due: str | None, found: str, origin: object, fresh: Path | None) -> None:
    if due is None:
        raise InputError(
            f"{setting} is missing. If you trust what is in {origin}, set it to {found}"
        )
    if found != due:
        remedy = "Remove it, or give the makers' own with --from."
        if fresh:
            fresh.unlink()
            remedy = "It was deleted. Try again, or give the makers' own with --from."
        raise InputError(
            f"What is in {origin} is not what was published: {setting} is {due}, but it has "
            f"{found}. {remedy}"
        )


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
