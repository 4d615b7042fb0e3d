"""The losses, by name. Importing this module does not import torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from rovebench.data.names import near_matches
from rovebench.errors import InputError

if TYPE_CHECKING:
    from rovebench.learning.losses.base import Loss

LOSSES = {
    "triplet": "Triplet",
    "margin": "Margin",
    "lifted": "Lifted",
    "contrastive": "Contrastive",
    "multisimilarity": "MultiSimilarity",
    "proxynca": "ProxyNCA",
    "arcface": "ArcFace",
}


def loss_name(typed: str) -> str:
    """Return the name of the loss that a user typed, in any letter case, with any word gaps."""
    name = "".join(filter(str.isalnum, typed.lower()))
    if name not in LOSSES:
        guess = "".join(f" Did you mean {match}?" for match in near_matches(name, LOSSES)[:1])
        raise InputError(f"Unknown loss {typed!r}.{guess} The losses are {', '.join(LOSSES)}.")
    return name


def loss_class(name: str) -> "type[Loss]":
    name = loss_name(name)
    return resolve_name(f"{__name__}.{name}:{LOSSES[name]}")
