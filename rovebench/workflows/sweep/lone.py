"""One method with one value of each setting, as `embed`, `tree` and a rerun take it."""

from collections.abc import Callable, Mapping
from typing import Any

from rovebench.errors import InputError
from rovebench.methods.naming import NamedMethod
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.config_file import read_config
from rovebench.workflows.sweep.entrants import Entrant, Entrants

# A sweep's places and scoring mean nothing here, whatever the environment says of them.
_NO_SWEEP = {"data": ".", "out": ".", "tree_engine": "native"}
_NO_SWEEP |= {"evaluation_url": "", "phylogeny_url": ""}


def lone_entrant(
    flags: Mapping[str, Any], examine: Callable[[NamedMethod], NamedMethod] = NamedMethod.examined
) -> tuple[SweepConfig, Entrant]:
    config = read_config(None, {**flags, **_NO_SWEEP})
    if config.space or len(config.named) > 1:
        raise InputError(
            "This takes one method and one value of each setting: it never searches. "
            "`rovebench run` compares several."
        )
    (entrant,) = Entrants(config, examine).by_name.values()
    return config, entrant
