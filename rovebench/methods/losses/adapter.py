"""Making a `Loss` of any torch module that maps embeddings and labels to a number."""

import inspect
from typing import Any

from torch import Tensor, nn

from rovebench.errors import InputError
from rovebench.methods.losses.arguments import REQUIRED, constructor_defaults, settable, with_parts
from rovebench.methods.losses.base import Loss, LossContext

# pytorch-metric-learning gives these no default. The values are those of Wang et al. 2019.
_DEFAULTS = {"RankedListLoss": {"margin": 0.4, "Tn": 10}}
_EMBEDDING_SIZE = ("embedding_size", "descriptors_dim")
_FILLED_IN = ("num_classes", *_EMBEDDING_SIZE)
_UNFIT = {
    "BaseLossWrapper": "is no loss, but the base of those that wrap one",
    "BaseMetricLossFunction": "is no loss, but the base of the others",
    "GenericPairLoss": "is no loss, but the base of the pair losses",
    "CrossBatchMemory": "wraps another loss",
    "MultipleLosses": "wraps other losses",
    "SelfSupervisedLoss": "wraps another loss, and takes two views of a photo and no labels",
    "VICRegLoss": "takes two views of a photo and no labels",
    "ManifoldLoss": "takes no labels",
    "SmoothAPLoss": "needs as many photos of each species, and a batch may draw a species twice",
}


class Adapted(Loss):
    module_type: type[nn.Module]
    defaults: dict[str, Any]  # of the module's arguments

    def __init__(self, context: LossContext, **arguments: Any) -> None:
        super().__init__(context)
        known = dict.fromkeys(_EMBEDDING_SIZE, context.embedding_size) | self.defaults
        known["num_classes"] = context.classes
        wanted = constructor_defaults(self.module_type)
        required = {name: known[name] for name, default in wanted.items() if default is REQUIRED}
        self.module = self.module_type(**required | with_parts(self.module_type, arguments))
        self.miner = context.miner
        if self.module_type.__name__ == "DynamicSoftMarginLoss":
            # Its running histogram is a plain attribute, which a checkpoint would miss, and it
            # keeps the graph of the step before, which breaks the next.
            self.module.register_buffer("hist_", vars(self.module).pop("hist_"))
            self.module.register_forward_hook(
                lambda it, *_: setattr(it, "hist_", it.hist_.detach())
            )

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        mined = {"indices_tuple": self.miner(embeddings, labels)} if self.miner else {}
        return self.module(embeddings, labels, **mined)


def as_loss(found: object, name: str) -> type[Loss]:
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"{name} must be a subclass of rovebench.Loss or of torch.nn.Module.")
    if issubclass(found, Loss):
        return found
    if found.__module__.startswith("pytorch_metric_learning.") and name in _UNFIT:
        raise InputError(
            f"{name} {_UNFIT[name]}. Give another loss, or use it inside a subclass of "
            "rovebench.Loss: see docs/losses.md."
        )
    taken = constructor_defaults(found) | _DEFAULTS.get(name, {})
    taken = {argument: value for argument, value in taken.items() if argument not in _FILLED_IN}
    if unknown := [argument for argument, value in taken.items() if value is REQUIRED]:
        raise InputError(
            f"{name} needs {', '.join(unknown)}, which rovebench cannot supply. Give each a "
            "default, or build it inside a subclass of rovebench.Loss."
        )
    facts = {
        "module_type": found,
        "defaults": taken,
        "unit_length": getattr(found, "unit_length", True),
        "takes_miner": "indices_tuple" in inspect.signature(found.forward).parameters,
    }
    return type(name, (Adapted,), facts)


def loss_defaults(kind: type[Loss]) -> dict[str, Any]:
    """Return the arguments that can be set."""
    return settable(kind.defaults if issubclass(kind, Adapted) else constructor_defaults(kind))
