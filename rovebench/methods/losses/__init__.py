"""The losses, by name. Importing this module does not import torch."""

import re
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from rovebench.errors import InputError
from rovebench.methods.sources import FILE_CLASS, Source, entry_source, file_source, package_source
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
OWN_MINER = "default"  # as a miner's name: whatever the loss does by itself
OF_MINER = "miner."  # starts the name of a miner's argument


def letters_of(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _pml_names() -> list[str]:
    from pytorch_metric_learning import losses

    others = ("CrossBatchMemory", "MultipleLosses")  # so that they are refused for their reason
    return [name for name in dir(losses) if name.endswith("Loss") or name in others]


def miner_name(typed: str) -> str:
    """Return the class name of a miner that a user typed in any letter case, with any gaps."""
    if (key := letters_of(typed.lower().removeprefix(_PML)).removesuffix("miner")) == OWN_MINER:
        return OWN_MINER
    from pytorch_metric_learning import miners

    names = [name for name in dir(miners) if name.endswith("Miner") and name != "BaseMiner"]
    known = {letters_of(name).removesuffix("miner"): name for name in names}
    if key in known:
        return known[key]
    if key == "embeddingsalreadypackagedastriplets":
        raise InputError(f"{typed} needs batches made of triplets, and ours are not. Give another.")
    guess = "".join(f" Did you mean {known[match]}?" for match in near_matches(key, known)[:1])
    raise InputError(
        f"Unknown miner {typed!r}.{guess} Give one of {', '.join(names)}, or {OWN_MINER}."
    )


def loss_name(typed: str) -> str:
    """Return the one spelling of a loss that a user typed in any letter case, with any gaps."""
    typed = typed.strip()
    if FILE_CLASS.fullmatch(typed):
        return typed
    if re.search(r"\.py\b", typed):
        raise InputError(f"Give {typed!r} as FILE.py:CLASS, such as my_loss.py:MyLoss.")
    only_pml = typed.lower().startswith(_PML)
    key = letters_of(typed[len(_PML) :] if only_pml else typed)
    own = {} if only_pml else {letters_of(name): name for name in installed_losses()}
    if key in own:
        return own[key]
    # Looked at last, because it imports torch.
    theirs = {letters_of(name).removesuffix("loss"): _PML + name for name in _pml_names()}
    if name := theirs.get(key.removesuffix("loss")):
        return name
    known = theirs | own
    guess = "".join(f" Did you mean {known[match]}?" for match in near_matches(key, known)[:1])
    raise InputError(
        f"Unknown loss {typed!r}.{guess} Give one of {', '.join(installed_losses())}, a "
        "pytorch-metric-learning loss such as pml:CircleLoss, or FILE.py:CLASS."
    )


def installed_losses() -> list[str]:
    """A package cannot take the name of one of the paper's losses."""
    offered = sorted(entry_points(group=_ENTRY_POINTS).names)
    return [*LOSSES, *(name for name in offered if letters_of(name) not in LOSSES)]


def find_loss(typed: str) -> Source:
    name = loss_name(typed)
    if name in LOSSES:
        return Source(name, f"{__name__}.{name}:{LOSSES[name]}")
    if FILE_CLASS.fullmatch(name):
        return file_source(name)
    if name.startswith(_PML):
        name = name.removeprefix(_PML)
        target = f"pytorch_metric_learning.losses:{name}"
        return package_source(name, target, "pytorch-metric-learning")
    return entry_source(_ENTRY_POINTS, name)


def load_loss(source: Source) -> "type[Loss]":
    from rovebench.methods.losses.adapter import as_loss

    return as_loss(source.load(), source.name)
