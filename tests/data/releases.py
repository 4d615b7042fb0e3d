"""Tiny stand-ins for the published datasets, laid out as their makers lay them out."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

from rovebench.data.published.installation import install

ROVE_GENERA = {
    "train": ["Ocypus", "Tasgius", "Philonthus", "Bisnius"],
    "val": ["Medon", "Sunius", "Lathrobium", "Lobrathium"],
    "test": ["Atrecus", "Othius", "Leptacinus", "Phacophallus"],
}
BIRDS = [f"{number:03}.{chr(123 - number).upper()}ed_Bird" for number in range(1, 25)]
# Not in alphabetical order, as in the real list.
CARS = [
    f"{make} {model} 2012"
    for make in (
        "Acura",
        "AM General",
        "Audi",
        "BMW",
        "Eagle",
        "FIAT",
        "Ford",
        "Jeep",
        "Ram",
        "smart",
    )
    for model in ("Sedan", "C/V Van")
]


def write_photo(path, seed, size=(32, 32)):
    noise = hashlib.shake_128(seed.encode()).digest(3 * size[0] * size[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.frombytes("RGB", size, noise).save(path)


def write_rove(root, genera=ROVE_GENERA, tree=None, species=lambda genus: 3, photos=3):
    """`rove/{train,val,test}/<Genus_species>/*.jpg`; by default, a tree in the 2022 spelling."""
    for split, names in genera.items():
        for name in (f"{genus}_sp{n}" for genus in names for n in range(species(genus))):
            for number in range(photos):
                write_photo(root / "rove" / split / name / f"{number}.jpg", f"{name}{number}")
    if tree is None:
        clades = []
        for names in genera.values():
            leaves = [[f"{genus.lower()} sp{n}" for n in range(species(genus))] for genus in names]
            clades.append("((({}),({})),(({}),({})))".format(*map(",".join, leaves)))
        tree = "({1},({0},{2}));".format(*clades)
    (root / "rove/phylogeny.nh").write_text(tree)
    return root / "rove"


def write_cub(root, photos=3):
    """Return `CUB_200_2011/` and the tree's file: a nested taxonomy with single-child nodes."""
    folder = root / "CUB_200_2011"
    for name in BIRDS:
        for number in range(photos):
            write_photo(folder / "images" / name / f"{name[4:]}_{number}.jpg", f"{name}{number}")
    (folder / "images" / BIRDS[0] / "._resource_fork.jpg").write_bytes(b"not a photo")
    (folder / "classes.txt").write_text("".join(f"{int(name[:3])} {name}\n" for name in BIRDS))
    leaves = [name.lower().replace("_", " ") for name in BIRDS]
    order = "((({},{},{}),({})),(({})),(({})))"
    orders = [order.format(*leaves[first : first + 6]) for first in range(0, 24, 6)]
    (root / "cub200_phylogeny.nh").write_text(f"({','.join(orders)});\n")
    return folder, root / "cub200_phylogeny.nh"


def write_cars(root, layout="car_ims", photos=4):
    """Write the same photos in one of the three layouts."""
    rows = {"car_ims": [], "cars_train": [], "cars_test": []}
    for label, name in enumerate(CARS, start=1):
        for number in range(photos):
            half = ("train", "test")[number % 2]
            folder = "car_ims" if layout == "car_ims" else f"cars_{half}"
            file = f"{len(rows[folder]) + 1:05}.jpg"
            rows[folder].append((f"car_ims/{file}" if layout == "car_ims" else file, label))
            if layout == "folders":
                folder = f"car_data/{half}/{name.replace('/', '-')}"
            write_photo(root / folder / file, f"{name}{number}")
    names = {"class_names": np.array([CARS], dtype=object)}

    def annotations(folder, column):
        return {"annotations": np.array([rows[folder]], dtype=[(column, "O"), ("class", "O")])}

    if layout == "car_ims":
        savemat(root / "cars_annos.mat", annotations("car_ims", "relative_im_path") | names)
    elif layout == "devkit":
        (root / "devkit").mkdir()
        savemat(root / "devkit/cars_meta.mat", names)
        savemat(root / "devkit/cars_train_annos.mat", annotations("cars_train", "fname"))
        savemat(root / "cars_test_annos_withlabels.mat", annotations("cars_test", "fname"))
    return root


def pack(folder, archive, *, remove=True):
    """Put the folder, under its own name, in a .zip or .tgz."""
    kind = "zip" if archive.suffix == ".zip" else "gztar"
    made = shutil.make_archive(str(archive), kind, folder.parent, folder.name)
    if remove:
        shutil.rmtree(folder)
    return Path(made).rename(archive)


def install_tiny(name, scratch):
    """Make the name work in the present ROVEBENCH_CACHE, with no network."""
    written = {"rove-tree-11": write_rove, "cub200": write_cub, "cars196": write_cars}
    written[name](scratch / f"{name}-release")
    return install(name, [scratch / f"{name}-release"])
