"""Following a recipe, from the makers' files to an ordinary dataset's folder."""

import csv
import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from rovebench.data.catalogue import CREDIT_FILE, KEPT_RECIPE
from rovebench.data.published.gathering import Gathered, checksum_of, gather
from rovebench.data.published.r_trees import R_SUFFIXES, read_r_tree
from rovebench.data.published.recipes import Labels, Phylogeny, Recipe, plain_label, read_recipe
from rovebench.data.published.shrinking import shrink
from rovebench.errors import InputError, listing
from rovebench.files import naming
from rovebench.names import genus_of, match_names, spelling_key
from rovebench.phylo.io.tree_files import format_newick, read_tree
from rovebench.phylo.tree import Tree
from rovebench.tables import read_table
from rovebench.tables.columns import plain_sex

logger = logging.getLogger(__name__)

Rows = dict[Path, dict[str, str]]  # each of the makers' photos, and its cells in the manifest

_THREADS = 4


def build(file: Path, sources: Sequence[Path], downloads: Path, work: Path) -> None:
    """Write the dataset to `work/ready`."""
    recipe, ready = read_recipe(file), work / "ready"
    with naming(file):
        gathered = gather(recipe, sources, downloads, work)
        ready.mkdir(parents=True)
        rows = _labelled(recipe, gathered, work)
        if recipe.tree and gathered.tree:
            rows, tree = _on_tree(rows, gathered.tree, recipe.tree)
            (ready / "phylogeny.nwk").write_text(format_newick(tree) + "\n", "utf-8")
            if recipe.tree.families:
                _write_table(ready / "taxonomy.csv", _taxonomy(tree, recipe.tree.families))
        rows = _with_files(rows, recipe)
        logger.info("Keeping %d of %d photos.", len(rows), len(gathered.photos))
        _write_photos(rows, recipe, ready)
    _write_table(ready / "manifest.csv", list(rows.values()))
    (ready / "dataset.yaml").write_text(f"format_version: 1\nflip: {recipe.flip}\n", "utf-8")
    (ready / CREDIT_FILE).write_text(_credit(recipe), "utf-8")
    shutil.copyfile(file, ready / KEPT_RECIPE)


def _labelled(recipe: Recipe, gathered: Gathered, work: Path) -> Rows:
    pattern = recipe.pattern
    rows = {photo: pattern.labels(photo) or {} for photo in gathered.photos}
    if not recipe.labels or not gathered.labels:
        return rows
    cells = _cells_by_specimen(gathered.labels, recipe.labels, work)
    unlisted = sorted({row["specimen"] for row in rows.values()} - cells.keys())
    rows = {
        at: cells[row["specimen"]] | row for at, row in rows.items() if row["specimen"] in cells
    }
    if not rows:
        raise InputError(
            f"{recipe.labels.file} lists none of {listing(unlisted, 5)}. Check `labels`."
        )
    if unlisted:
        logger.warning(
            "Left out, with no species in %s: %s.", recipe.labels.file, listing(unlisted)
        )
    return rows


def _cells_by_specimen(file: Path, labels: Labels, work: Path) -> dict[str, dict[str, str]]:
    if labels.encoding:
        text, file = file.read_text(labels.encoding), work / f"labels{file.suffix}"
        file.write_text(text, "utf-8")
    table = read_table(file, header_has=[labels.specimen, *labels.species])

    def column(name: str) -> list[str]:
        if (cells := table.column(name)) is None:
            raise InputError(f"{labels.file} has no column {name!r}. Use {listing(table.header)}.")
        return cells

    names = zip(*map(column, labels.species), strict=True)
    rows = [{"species": "_".join(words) if all(words) else ""} for words in names]
    if labels.sex:
        for row, sex in zip(rows, column(labels.sex), strict=True):
            row["sex"] = plain_sex(labels.sexes.get(sex, sex))
    found: dict[str, dict[str, str]] = {}
    for specimen, row in zip(column(labels.specimen), rows, strict=True):
        if specimen and row["species"] and found.setdefault(specimen, row) != row:
            raise InputError(f"{labels.file} labels {specimen} in two ways. Use another table.")
    return found


def _on_tree(rows: Rows, file: Path, settings: Phylogeny) -> tuple[Rows, Tree]:
    """Keep the species that are leaves, spelled as the tree does, and the tree of just those."""
    tree = read_r_tree(file) if file.suffix.lower() in R_SUFFIXES else read_tree(file)
    names = {row["species"] for row in rows.values()}
    leaf_of = match_names(settings.synonyms.values(), tree.taxa, as_written=True)
    keys = set(map(spelling_key, names))
    for name, leaf in settings.synonyms.items():
        if leaf not in leaf_of or spelling_key(name) not in keys:
            raise InputError(
                f"tree.synonyms: {name} has no photo, or {leaf} is no leaf. Correct it."
            )
    tree = tree.renamed({leaf_of[leaf]: name for name, leaf in settings.synonyms.items()})
    if len(set(map(spelling_key, tree.taxa))) < len(tree.taxa):
        raise InputError("Two leaves have one name. Remove a synonym that is a leaf already.")
    species = match_names(names, tree.taxa, as_written=True)
    absent = sorted(names - species.keys())
    if len(set(species.values())) < 2:
        raise InputError(
            f"Fewer than two species are leaves of {file.name}. The photos have "
            f"{listing(absent, 3)}, and the tree {listing(tree.taxa, 3)}. Check photos.files."
        )
    if absent:
        logger.info("Left out, as they are not in the tree: %s.", listing(absent, 3))
    tree = tree.pruned(species.values())
    if settings.decimals is not None and tree.lengths is not None:
        lengths = tree.lengths.copy()
        lengths[:] = [round(length, settings.decimals) for length in lengths.tolist()]
        tree = replace(tree, lengths=lengths)
    kept = {at: row for at, row in rows.items() if row["species"] in species}
    return {at: row | {"species": species[row["species"]]} for at, row in kept.items()}, tree


def _taxonomy(tree: Tree, families: Mapping[str, tuple[str, str]]) -> list[dict[str, str]]:
    """A family is the smallest clade that holds both of its species."""
    under = tree.membership()
    family_of: dict[str, str] = {}
    for family, pair in families.items():
        if unknown := [name for name in pair if name not in tree.taxa]:
            raise InputError(
                f"tree.families: {listing(unknown)} is none of the species. Correct it."
            )
        clade = under[under[:, [*map(tree.taxa.index, pair)]].all(axis=1).argmax()]
        for leaf in clade.nonzero()[0]:
            if family_of.setdefault(tree.taxa[leaf], family) != family:
                raise InputError(f"tree.families: {family} overlaps another family. Correct it.")
    return [
        {"species": name, "genus": genus_of(name), "family": family_of.get(name, "")}
        for name in sorted(tree.taxa)
    ]


def _with_files(rows: Rows, recipe: Recipe) -> Rows:
    """Choose each species' photos, and give each its path in the folder."""
    photos_of = defaultdict(list)
    for photo, row in rows.items():
        photos_of[row["species"]].append(photo)
    placed = {}
    for species, photos in sorted(photos_of.items()):
        for number, photo in enumerate(photos[: recipe.photos.most_per_species], start=1):
            row = {key: cell and plain_label(cell) for key, cell in rows[photo].items()}
            numbered = species if recipe.photos.most_per_species == 1 else f"{species}_{number:02}"
            name = row.get("specimen", numbered) + (".jpg" if recipe.shrink else photo.suffix)
            placed[photo] = {"file": f"{row.get('view', 'images')}/{species}/{name}"} | row
    counts = Counter(row["file"].casefold() for row in placed.values())
    for number, (photo, row) in enumerate(placed.items()):
        if counts[row["file"].casefold()] > 1:  # a specimen's several photos of one view
            stem, _, suffix = row["file"].rpartition(".")
            placed[photo]["file"] = f"{stem}~{number}.{suffix}"
    return placed


def _write_photos(rows: Rows, recipe: Recipe, ready: Path) -> None:
    def write(photo: Path) -> None:
        target = ready / rows[photo]["file"]
        target.parent.mkdir(parents=True, exist_ok=True)
        if recipe.shrink:
            shrink(photo, target, recipe.shrink)
        else:
            shutil.copyfile(photo, target)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(write, rows))
    if recipe.shrink:
        found = checksum_of((row["file"], ready / row["file"]) for row in rows.values())
        if recipe.shrink.checksum is None:
            logger.info("To have other copies compared with this, set shrink.checksum to %s", found)
        elif found != recipe.shrink.checksum:
            logger.warning(
                "The shrunk photos have %s, not the recipe's shrink.checksum: this Pillow may "
                "write other JPEGs. The copy is usable, but its fingerprint is its own. To be "
                "ranked with others, install Pillow from PyPI and fetch it again.",
                found,
            )


def _write_table(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _credit(recipe: Recipe) -> str:
    sources = (recipe.photos.url, recipe.tree.url if recipe.tree else None)
    parts = {"Credit": recipe.credit, "Licence": recipe.licence, "Note": recipe.note}
    parts["From"] = " and ".join(filter(None, sources))
    return "".join(f"{title}: {text}\n" for title, text in parts.items() if text)
