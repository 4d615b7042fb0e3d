"""Finding the files that lie beside a dataset's photos."""

from dataclasses import dataclass
from pathlib import Path

from rovebench.data.archives import is_archive
from rovebench.data.catalogue import RECIPE_SUFFIXES, dataset_names
from rovebench.data.problems import Problems
from rovebench.data.reading.folders import contents
from rovebench.data.reading.manifest import is_manifest
from rovebench.errors import InputError, listing
from rovebench.formats import refuse_known_format
from rovebench.phylo.io.tree_files import TREE_SUFFIXES
from rovebench.tables import TABLE_SUFFIXES


@dataclass(frozen=True)
class Layout:
    root: Path
    manifest: Path | None
    tree: Path | None
    taxonomy: Path | None
    properties: Path | None


def find_layout(path: str | Path, problems: Problems, *, wants_tree: bool = True) -> Layout:
    """Locate the parts of the dataset at `path`, which is its folder or manifest."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Give a dataset's folder, its manifest, or one of the "
            f"names {listing(dataset_names())}."
        )
    if is_archive(path) and not path.is_dir():
        raise InputError(
            f"{path} is an archive. Unpack it and give the folder or, if it is one of "
            f"{listing(dataset_names())}, run: rovebench data fetch NAME --from {path}"
        )
    if path.is_file() and path.suffix.lower() in RECIPE_SUFFIXES and path.stem.lower() != "dataset":
        raise InputError(
            f"{path} is neither a folder nor a manifest. If it is a dataset's recipe, run "
            f"`rovebench data fetch {path}`, and then give the name {path.stem.lower()}."
        )
    if not path.is_dir() and path.suffix.lower() not in TABLE_SUFFIXES:
        refuse_known_format(path)
        raise InputError(
            f"{path} is neither a folder nor a manifest. Give the folder that holds one "
            "folder of photos for each species."
        )
    root = (path if path.is_dir() else path.parent).resolve()
    files = _files_in(root)

    def one(stems: tuple[str, ...], suffixes: tuple[str, ...]) -> Path | None:
        found = _named(files, stems, suffixes)
        if len(found) > 1:
            others = listing(file.name for file in found[1:])
            problems.warnings.append(f"{found[0]} is used, and not {others}. Keep just one.")
        return found[0] if found else None

    tree = one(("phylogeny", "phylogenygenus"), (*TREE_SUFFIXES, ".txt", ".phy"))
    if tree is None and wants_tree:
        _report_unused_trees(root, files, problems)
    manifest = one(("manifest",), TABLE_SUFFIXES) if path.is_dir() else path
    # A manifest.txt may be a list of checksums.
    if manifest and manifest != path and not is_manifest(manifest):
        problems.warnings.append(
            f"{manifest} is not used, as it lists no photos with their species. To see why, "
            "give it in place of the folder."
        )
        manifest = None
    taxonomy = one(("taxonomy",), TABLE_SUFFIXES)
    problems.warnings += [
        f"{file} is not used. Save it as {stem}.csv or {stem}.xlsx."
        for stem, used in [("manifest", manifest), ("taxonomy", taxonomy)]
        for file in files
        if not used and file.stem.lower() == stem and file.suffix.lower() not in TABLE_SUFFIXES
    ]
    return Layout(root, manifest, tree, taxonomy, one(("dataset",), (".yaml", ".yml")))


def _files_in(folder: Path) -> list[Path]:
    return [Path(item) for item in contents(folder) if not item.is_dir()]


def _named(files: list[Path], stems: tuple[str, ...], suffixes: tuple[str, ...]) -> list[Path]:
    names = [stem + suffix for stem in stems for suffix in suffixes]
    found = [file for file in files if file.name.lower() in names]
    return sorted(found, key=lambda file: names.index(file.name.lower()))


def _report_unused_trees(root: Path, files: list[Path], problems: Problems) -> None:
    trees = [
        file.name
        for file in files
        if file.suffix.lower() in TREE_SUFFIXES or file.name.lower().startswith("phylogeny")
    ]
    if trees:
        problems.warnings.append(
            f"{root} holds {listing(trees)}, but a reference tree is used only under the name "
            "phylogeny.nwk (or .nex, .tre and so on). Rename it to have trees scored."
        )
    elif root.name.lower() == "images" and _named(
        _files_in(root.parent), ("phylogeny",), TREE_SUFFIXES
    ):
        problems.warnings.append(
            f"The reference tree in {root.parent} is not used. Give that folder, not {root}."
        )
