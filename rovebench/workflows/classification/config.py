"""The settings of `rovebench classify`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rovebench.methods.settings import Rank, Recipe, Shown
from rovebench.workflows.sweep.settings import (
    ANY_CASE,
    Count,
    ImageSize,
    Place,
    Rate,
    RunSettings,
    Seeds,
    Values,
)


class ClassifyConfig(RunSettings):
    """The defaults are the paper's."""

    data: Place
    image_size: ImageSize = Recipe.image_size
    backbone: Values[Place] = ("resnet18",)
    rank: Values[Annotated[Rank, ANY_CASE]] | None = None
    background_check: bool = False
    seeds: Seeds = 3
    pretrained: bool = False
    epochs: Count = 90
    batch_size: Annotated[int, Field(ge=2, le=16_384)] = 32
    learning_rate: Rate = 0.1
    weight_decay: Annotated[float, Field(ge=0)] = 1e-4
    published: Annotated[Literal["table2", "table3"], ANY_CASE] | None = None

    @model_validator(mode="after")
    def _whole_batches(self) -> Self:
        if self.workers > 1 or self.chunk_size or self.compile:
            raise ValueError("classify takes no workers, chunk_size or compile")
        return self

    @property
    def ranks(self) -> tuple[Rank, ...]:
        return self.rank or (("species",) if self.background_check else ("species", "genus"))

    def recipes(self, backbone: str) -> list[Recipe]:
        parts: tuple[Shown, ...] = ("whole", "specimen", "background")
        names = (
            "pretrained",
            "image_size",
            "epochs",
            "batch_size",
            "learning_rate",
            "weight_decay",
        )
        given: dict[str, Any] = {name: getattr(self, name) for name in names}
        return [
            Recipe(loss="cross_entropy", backbone=backbone, rank=rank, shown=shown, **given)
            for rank in self.ranks
            for shown in (parts if self.background_check else parts[:1])
        ]
