"""What is known of each published dataset before any of it is here."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from rovebench.cache import cache_folder
from rovebench.data.dataset import Flip, Split
from rovebench.files import warn_once

RECIPE_SUFFIXES = (".yaml", ".yml")
CREDIT_FILE = "CREDIT.md"
KEPT_RECIPE = ".recipe.yaml"  # in the folder that was made from it
_OWN_RECIPES = Path(__file__).with_name("published") / "datasets"


@dataclass(frozen=True)
class Download:
    url: str
    size: int
    checksum: str = ""  # "algorithm:digest"; with none, `size` is a limit and the caller checks

    @property
    def name(self) -> str:
        return urlsplit(self.url).path.rpartition("/")[2]


@dataclass(frozen=True)
class Published:
    name: str
    images: int
    classes: int
    flip: Flip
    credit: str
    what_to_get: str
    split_images: Mapping[Split, int] | None = None
    has_validation: bool = False
    has_tree: bool = True
    archive: Download | None = None
    tree: Download | None = None


_ROVE = Published(
    name="rove-tree-11",
    images=13_887,
    classes=215,
    flip="vertical",
    credit="Hunt and Pedersen, Rove-Tree-11: The not-so-Wild Rover (ACCV 2022); specimens of the "
    "Natural History Museum of Denmark",
    what_to_get="the segmented photos ({train,val,test}/<Genus_species>/*.jpg) and the tree "
    "(phylogeny.nh) from https://doi.org/10.17894/ucph.39619bba-4569-4415-9f25-d6a0ff64f0e3",
    split_images={"train": 8_534, "val": 4_399, "test": 954},
    has_validation=True,
)
_CUB = Published(
    name="cub200",
    images=11_788,
    classes=200,
    flip="horizontal",
    credit="Wah et al., The Caltech-UCSD Birds-200-2011 Dataset (2011); for non-commercial "
    "research and education",
    what_to_get="CUB_200_2011.tgz from https://www.vision.caltech.edu/datasets/cub_200_2011/ and "
    "cub200_phylogeny.nh from https://github.com/robertahunt/Rove-Tree-11",
    archive=Download(
        "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
        1_150_585_339,
        "md5:97eceeb196236b17998738112f37df78",
    ),
    tree=Download(
        "https://raw.githubusercontent.com/robertahunt/Rove-Tree-11/"
        "0ebe9f76e37eefba87b47b9c95d7e70098a0f998/cub200_phylogeny.nh",
        4_709,
        "sha256:d6a49ae7bfe430a870b9a568a41e8b19c9ec112328fa398f772a57684edd7653",
    ),
)
_CARS = Published(
    name="cars196",
    images=16_185,
    classes=196,
    flip="horizontal",
    credit="Krause et al., 3D Object Representations for Fine-Grained Categorization (2013)",
    what_to_get="a copy of Stanford Cars, whose makers' page is gone: car_ims.tgz and "
    "cars_annos.mat; or cars_train.tgz, cars_test.tgz, car_devkit.tgz and "
    "cars_test_annos_withlabels.mat; or one folder of photos for each class",
    has_tree=False,
)
PUBLISHED = {dataset.name: dataset for dataset in (_ROVE, _CUB, _CARS)}

# Of the makers' files, so that an altered copy is noticed.
CHECKSUMS = {
    **{file.name: file.checksum for file in (_CUB.archive, _CUB.tree) if file},
    "car_ims.tgz": "md5:d5c8f0aa497503f355e17dc7886c3f14",
    "cars_annos.mat": "md5:b407c6086d669747186bd1d764ff9dbc",
    "cars_train.tgz": "md5:065e5b463ae28d29e77c1b4b166cfe61",
    "cars_test.tgz": "md5:4ce7ebf6a94d07f1952d94dd34c4d501",
    "car_devkit.tgz": "md5:c3b158d763b6e2245038c8ad08e45376",
    "cars_test_annos_withlabels.mat": "md5:b0a2b23655a3edd16d84508592a98d10",
}


def built_in_names() -> list[str]:
    return [*PUBLISHED, *_recipes_in(_OWN_RECIPES)]


def recipe_files() -> dict[str, Path]:
    """Find the recipes by name: the project's, those in ROVEBENCH_DATASETS, and those fetched."""
    found = _recipes_in(_OWN_RECIPES)
    for folder in filter(None, os.environ.get("ROVEBENCH_DATASETS", "").split(os.pathsep)):
        if not (place := Path(folder).expanduser()).is_dir():
            warn_once(f"ROVEBENCH_DATASETS names {place}, which is no folder. Correct it.")
        for name, file in _recipes_in(place).items():
            if name in PUBLISHED or found.setdefault(name, file) != file:
                warn_once(f"{file} is not used, as another dataset has its name. Rename it.")
    for file in sorted((cache_folder() / "published").glob(f"*/{KEPT_RECIPE}")):
        found.setdefault(file.parent.name, file)
    return found


def dataset_names() -> list[str]:
    return [*PUBLISHED, *recipe_files()]


def is_published(location: str | Path) -> bool:
    """Tell whether this is a published dataset's name, and not a path that exists."""
    return not os.path.lexists(location) and str(location).lower() in dataset_names()


def _recipes_in(folder: Path) -> dict[str, Path]:
    files = sorted(folder.glob("[!.]*"))
    return {file.stem.lower(): file for file in files if file.suffix.lower() in RECIPE_SUFFIXES}
