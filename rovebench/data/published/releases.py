"""Finding each dataset's photos, classes, split and tree among the files that its makers give."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rovebench.data.dataset import Split
from rovebench.data.masks import looks_like_a_mask
from rovebench.data.reading.folders import SPLIT_NAMES, is_photo
from rovebench.errors import InputError, listing
from rovebench.files import read_text
from rovebench.names import genus_of, match_names, name_key
from rovebench.phylo.io.tree_files import TREE_SUFFIXES

Classes = dict[str, list[Path]]

_SUBFAMILIES = {"train": "Staphylininae", "val": "Paederinae", "test": "Xantholininae"}
_ROVE_GENERA: dict[Split, str] = {
    "train": "Acylophorus Bisnius Cafius Creophilus Dinothenarus Emus Erichsonius Euryporus "
    "Gabrius Gabronthus Heterothops Neobisnius Ocypus Ontholestes Philonthus Platydracus Quedius "
    "Remus Staphylinus Tasgius Velleius",
    "val": "Achenium Astenus Lathrobium Lithocharis Lobrathium Medon Ochthephilum Paederidus "
    "Paederus Pseudomedon Rugilus Scopaeus Sunius Tetartopeus",
    "test": "Atrecus Gauropterus Gyrohypnus Leptacinus Megalinus Nudobius Othius Phacophallus "
    "Xantholinus",
}
_ROVE_SPLIT = {
    genus: split for split, genera in _ROVE_GENERA.items() for genus in genera.lower().split()
}
_MASK_FOLDERS = ("mask", "masks", "segmentation", "segmentations")
# Each table of Cars196's labels, and the folder of the photos that it lists.
_CARS_TABLES = (
    {"cars_annos.mat": "car_ims"},
    {"cars_train_annos.mat": "cars_train", "cars_test_annos_withlabels.mat": "cars_test"},
)


@dataclass(frozen=True)
class Release:
    photos: Classes
    split_of: Mapping[str, Split]
    tree: Path | None = None
    taxonomy: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by class and rank


def _rove(files: Sequence[Path]) -> Release:
    def split_of(folder: Path) -> Split | None:
        genus, _, epithet = name_key(folder.name).partition(" ")
        split = _ROVE_SPLIT.get(genus) or SPLIT_NAMES.get(folder.parent.name.lower())
        return split if epithet else None

    # The paper's split is by subfamily, so it holds whatever folders the species come in.
    photos = _class_folders(files, split_of)
    splits: dict[str, Split] = {
        name: split_of(of[0].parent) or "train" for name, of in photos.items()
    }
    taxonomy = {
        name: {"genus": genus_of(name), "subfamily": _SUBFAMILIES[split]}
        for name, split in splits.items()
    }
    return Release(photos, splits, _tree_among(files, "phylogeny.nh"), taxonomy)


def _cub(files: Sequence[Path]) -> Release:
    photos = _class_folders(files, _named_like(r"\d{3}\.\D.*"))
    tree = _tree_among(files, "cub200_phylogeny.nh")
    taxonomy: dict[str, dict[str, str]] = {}
    # The paper's tree stops at the genus. Common names hide that, but each genus has brackets of
    # its own, even around a single species, as no resolved phylogeny has.
    groups = re.findall(r"\(([^()]+)\)", read_text(tree)) if tree else []
    if any("," not in group for group in groups):
        for group in groups:
            members = sorted(match_names(group.split(","), photos).values())
            taxonomy |= {name: {"genus": f"{members[0]}_group"} for name in members}
    return Release(photos, _halves(photos), tree, taxonomy)


def _cars(files: Sequence[Path]) -> Release:
    named = {file.name.lower(): file for file in reversed(files)}
    located = {(file.parent.name.lower(), file.name): file for file in reversed(files)}
    folders = {folder for folder, _ in located}
    for tables in _CARS_TABLES:
        names_file = named.get("cars_annos.mat" if len(tables) == 1 else "cars_meta.mat")
        if names_file and named.keys() >= tables.keys() and folders >= set(tables.values()):
            photos: Classes = defaultdict(list)
            for table, folder in tables.items():
                for file, name in _car_labels(named[table], names_file):
                    if found := located.get((folder, file)):
                        photos[name].append(found)
            return Release(photos, _halves(photos))
    photos = _class_folders(files, _named_like(r".+[ _](19|20)\d\d"))
    return Release(photos, _halves(photos))


READERS = {"rove-tree-11": _rove, "cub200": _cub, "cars196": _cars}


def _car_labels(table: Path, names_file: Path) -> list[tuple[str, str]]:
    from scipy.io import loadmat

    def variable(path: Path, name: str) -> Any:
        return loadmat(path, squeeze_me=True, variable_names=[name])[name]

    try:
        # One class has a slash in its name, which no folder can have.
        names = [re.sub(r"[/\\]", "-", name) for name in variable(names_file, "class_names")]
        name_of = dict(enumerate(names, start=1))
        rows = variable(table, "annotations")
        column = "fname" if "fname" in rows.dtype.names else "relative_im_path"
        return [(row[column].rpartition("/")[2], name_of[int(row["class"])]) for row in rows]
    except Exception as error:  # SciPy raises many kinds on a damaged file
        raise InputError(
            f"Cannot read Cars196's labels from {listing(dict.fromkeys([table, names_file]))}: "
            f"{error!r}. Get the makers' own files."
        ) from None


def _halves(photos: Classes) -> dict[str, Split]:
    names = sorted(photos)
    return {name: "train" if at < len(names) // 2 else "test" for at, name in enumerate(names)}


def _named_like(pattern: str) -> Callable[[Path], object]:
    return lambda folder: re.fullmatch(pattern, folder.name)


def _class_folders(files: Sequence[Path], is_class: Callable[[Path], object]) -> Classes:
    """Return the one collection of class folders that holds photos, not masks or another copy."""
    collections: dict[Path, Classes] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if is_photo(file.name) and is_class(file.parent) and file.stem[-5:].lower() != "_mask":
            root = file.parent.parent
            root = root.parent if root.name.lower() in SPLIT_NAMES else root
            collections[root][file.parent.name].append(file)

    def is_masks(root: Path) -> bool:
        samples = (photos[0] for photos in list(collections[root].values())[:5])
        return root.name.lower() in _MASK_FOLDERS or all(map(looks_like_a_mask, samples))

    def content(root: Path) -> list[tuple[str, str, int]]:
        classes = collections[root].items()
        return sorted((name, file.name, file.stat().st_size) for name, of in classes for file in of)

    roots = [root for root in collections if not is_masks(root)]
    if not roots:
        return {}
    best, *rivals = roots
    # An archive often lies beside what was unpacked from it.
    if rivals := [root for root in rivals if content(root) != content(best)]:
        raise InputError(
            "There are several sets of photos, in the folders "
            f"{listing('/'.join(root.parts[-2:]) for root in [best, *rivals])}. Give just one of "
            "them with --from, unpacked if need be."
        )
    return collections[best]


def _tree_among(files: Sequence[Path], usual_name: str) -> Path | None:
    trees = [file for file in files if file.suffix.lower() in TREE_SUFFIXES]
    usual = [file for file in trees if file.name.lower() == usual_name]
    candidates = usual or [file for file in trees if "phylogeny" in file.name.lower()] or trees
    if len({read_text(file).strip() for file in candidates}) > 1:
        raise InputError(
            f"There are several trees: {listing('/'.join(f.parts[-2:]) for f in candidates)}. "
            "Give the folder of photos and just one tree, each with --from."
        )
    return next(iter(candidates), None)
