"""Making a `Loss` of any torch module that maps embeddings and labels to a number."""

import inspect
from typing import Any

from torch import Tensor, nn

from rovebench.errors import InputError
from rovebench.methods.losses.base import Loss, LossContext

# pytorch-metric-learning gives these no default. The values are those of Wang et al. 2019.
_DEFAULTS = {"RankedListLoss": {"margin": 0.4, "Tn": 10}}
_EMBEDDING_SIZE = ("embedding_size", "descriptors_dim")


def _required_arguments(module_type: type) -> list[str]:
    """List what the constructor needs, with what it passes on to its parents."""
    required: dict[str, bool] = {}
    for owner in module_type.__mro__[: module_type.__mro__.index(nn.Module)]:
        if "__init__" not in vars(owner):
            continue
        _, *parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        required = {p.name: p.default is p.empty for p in named} | required
        if not any(p.kind is p.VAR_POSITIONAL for p in parameters):
            break
    return [name for name, needed in required.items() if needed]


def as_loss(found: object, name: str) -> type[Loss]:
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"{name} must be a subclass of rovebench.Loss or of torch.nn.Module.")
    if issubclass(found, Loss):
        return found
    module_type, required = found, _required_arguments(found)
    defaults = _DEFAULTS.get(name, {})
    if unknown := [a for a in required if a not in ("num_classes", *_EMBEDDING_SIZE, *defaults)]:
        raise InputError(
            f"{name} needs {', '.join(unknown)}, which rovebench cannot supply. Give each a "
            "default, or build it inside a subclass of rovebench.Loss."
        )

    class Adapted(Loss):
        unit_length = getattr(module_type, "unit_length", True)

        def __init__(self, context: LossContext) -> None:
            super().__init__(context)
            known: dict[str, Any] = dict.fromkeys(_EMBEDDING_SIZE, context.embedding_size)
            known |= {"num_classes": context.classes, **defaults}
            self.module = module_type(**{argument: known[argument] for argument in required})

        def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
            return self.module(embeddings, labels)

    return Adapted
