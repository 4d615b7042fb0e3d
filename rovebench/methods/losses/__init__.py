"""The losses, by name. Importing this module does not import torch."""

import re
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from rovebench.errors import InputError
from rovebench.methods.losses.sources import FILE_LOSS, LossSource, file_source, package_source
from rovebench.names import near_matches

if TYPE_CHECKING:
    from rovebench.methods.losses.base import Loss

LOSSES = {
    "triplet": "Triplet",
    "margin": "Margin",
    "lifted": "Lifted",
    "contrastive": "Contrastive",
    "multisimilarity": "MultiSimilarity",
    "proxynca": "ProxyNCA",
    "arcface": "ArcFace",
}
_ENTRY_POINTS = "rovebench.losses"
_PML = "pml:"


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _pml_names() -> list[str]:
    from pytorch_metric_learning import losses

    return [name for name in dir(losses) if name.endswith("Loss") and not name.startswith("_")]


def loss_name(typed: str) -> str:
    """Return the one spelling of a loss that a user typed in any letter case, with any gaps."""
    typed = typed.strip()
    if FILE_LOSS.fullmatch(typed):
        return typed
    if re.search(r"\.py\b", typed):
        raise InputError(f"Give {typed!r} as FILE.py:CLASS, such as my_loss.py:MyLoss.")
    only_pml = typed.lower().startswith(_PML)
    key = _key(typed[len(_PML) :] if only_pml else typed)
    own = {} if only_pml else {_key(name): name for name in _installed_names()}
    if key in own:
        return own[key]
    # Looked at last, because it imports torch.
    theirs = {_key(name).removesuffix("loss"): _PML + name for name in _pml_names()}
    if name := theirs.get(key.removesuffix("loss")):
        return name
    known = theirs | own
    guess = "".join(f" Did you mean {known[match]}?" for match in near_matches(key, known)[:1])
    raise InputError(
        f"Unknown loss {typed!r}.{guess} Give one of {', '.join(_installed_names())}, a "
        "pytorch-metric-learning loss such as pml:CircleLoss, or FILE.py:CLASS."
    )


def _installed_names() -> list[str]:
    """A package cannot take the name of one of the paper's losses."""
    offered = sorted(entry_points(group=_ENTRY_POINTS).names)
    return [*LOSSES, *(name for name in offered if _key(name) not in LOSSES)]


def find_loss(typed: str) -> LossSource:
    name = loss_name(typed)
    if name in LOSSES:
        return LossSource(name, f"{__name__}.{name}:{LOSSES[name]}")
    if FILE_LOSS.fullmatch(name):
        return file_source(name)
    if name.startswith(_PML):
        name = name.removeprefix(_PML)
        target = f"pytorch_metric_learning.losses:{name}"
        return package_source(name, target, "pytorch-metric-learning")
    entry = entry_points(group=_ENTRY_POINTS)[name]
    package = entry.dist.name if entry.dist else entry.module
    return package_source(re.sub(r"\W", "_", name), entry.value, package)


def loss_class(typed: str) -> "type[Loss]":
    return find_loss(typed).load()
