"""What a client sends. There is no place in it for Rev code."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rovebench.errors import InputError
from rovebench.phylo.posterior.settings import EngineName, InferenceSettings
from rovebench.phylo.traits import TraitMatrix

Row = Annotated[list[Annotated[float, Field(strict=True)] | None], Field(fail_fast=True)]

_EXAMPLE: dict[str, Any] = {
    "taxa": ["Stenus", "Dianous", "Lathrobium", "Paederus"],
    "values": [[0.1, 1.0], [0.2, 0.9], [1.3, None], [1.2, -0.4]],
    "settings": {"seed": 1},
}


class TreeOptions(InferenceSettings):
    """How to infer a tree. The distance engines, upgma and nj, use none of the rest."""

    engine: EngineName | None = Field(  # type: ignore[assignment]
        default=None, description="By default the service's: RevBayes wherever it is installed."
    )
    seed: int = Field(default=0, ge=0, le=2**64)
    moves: int | None = Field(
        default=None,
        ge=1,
        le=10**12,
        description=InferenceSettings.model_fields["moves"].description,
    )
    threads: ClassVar[None] = None  # type: ignore[misc]  # no field: the service chooses

    @staticmethod
    def of(settings: InferenceSettings | None) -> "TreeOptions":
        """Return only what can change the tree, so that requests for the same one are equal."""
        given = settings.model_dump(include=set(TreeOptions.model_fields)) if settings else {}
        return TreeOptions(**given)


class TreeRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, json_schema_extra={"examples": [_EXAMPLE]}
    )

    taxa: list[str] = Field(fail_fast=True)
    values: list[Row] = Field(fail_fast=True, description="A row for each taxon; null is missing.")
    # Left out where unused, so that a request is stored and recognised as it always was.
    errors: list[Annotated[float, Field(strict=True, ge=0)]] | None = Field(
        default=None,
        fail_fast=True,
        exclude_if=lambda value: value is None,
        description="Each taxon's variance of error, the same in every trait.",
    )
    effective_traits: float | None = Field(
        default=None,
        gt=0,
        le=10**6,
        exclude_if=lambda value: value is None,
        description="How many independent traits the columns count as.",
    )
    settings: TreeOptions = TreeOptions()
    tag: str = Field(
        default="", max_length=200, description="Equal requests share a job unless this differs."
    )

    @classmethod
    def of(cls, matrix: TraitMatrix, settings: TreeOptions, tag: str = "") -> Self:
        values = matrix.values.astype(object)
        values[np.isnan(matrix.values)] = None
        return cls(
            taxa=list(matrix.taxa),
            values=values.tolist(),
            errors=None if matrix.errors is None else matrix.errors.tolist(),
            effective_traits=matrix.effective_traits,
            settings=settings,
            tag=tag,
        )

    def matrix(self) -> TraitMatrix:
        for number, row in enumerate(self.values, start=1):
            if len(row) != len(self.values[0]):
                raise InputError(
                    f"Row {number} has {len(row)} values, but the first has "
                    f"{len(self.values[0])}. Write null for a missing value."
                )
        values = np.array(self.values, dtype=np.float64)
        errors = None if self.errors is None else np.array(self.errors, dtype=np.float64)
        return TraitMatrix(tuple(self.taxa), values, errors, self.effective_traits)
