"""Training only the end of a backbone."""

from torch import nn

from rovebench.errors import InputError


def freeze_all_but(backbone: nn.Module, stages: int) -> None:
    """Leave only the last stages, as timm lists them, and what follows them to be trained."""
    ends = [stage["module"] for stage in getattr(backbone, "feature_info", [])]
    if stages and stages >= len(ends):
        raise InputError(
            f"--trained-stages is {stages}, but this backbone allows at most "
            f"{max(0, len(ends) - 1)}. Leave the flag out to train all of it."
        )
    last_frozen = f"{ends[-stages - 1]}." if stages else ""
    names, modules = zip(*backbone.named_modules(), strict=True)
    last = max(place for place, name in enumerate(names) if f"{name}.".startswith(last_frozen))
    for module in modules[: last + 1]:
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
