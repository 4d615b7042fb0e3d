"""A `Result` as JSON that gives back the same bits."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from rovebench.embeddings import Embeddings
from rovebench.phylo.io.records import SampleRecord, TreeRecord
from rovebench.scores.evaluation import Result


class ScoresRecord(BaseModel):
    """The scores, without the trees."""

    format_version: Literal[1] = 1
    protocol: str
    scores: dict[str, float]
    converged: bool | None = Field(description="Null if no tree was scored.")
    left_out: tuple[str, ...] = Field(description="The species that are not in the reference.")
    model: str | None = Field(default=None, description="As the embeddings name it.")
    departures: tuple[str, ...] = Field(
        default=(), description="Any reasons why these scores are not the protocol's."
    )
    undetermined: tuple[str, ...] = Field(
        default=(), description="The specimens of no known species, which are in no score."
    )
    queries_without_match: int = Field(
        default=0, description="The photos that have nothing of their species to retrieve."
    )


class ResultRecord(ScoresRecord):
    """The scores, and the trees that were compared."""

    sample: SampleRecord | None
    scored_tree: TreeRecord | None
    reference: TreeRecord | None

    @classmethod
    def of(cls, result: Result, protocol: str, embeddings: Embeddings) -> Self:
        return cls(
            protocol=protocol,
            model=embeddings.model,
            departures=result.departures,
            scores=result.scores,
            converged=result.converged,
            left_out=result.left_out,
            undetermined=result.undetermined,
            queries_without_match=result.queries_without_match,
            sample=SampleRecord.of(result.sample) if result.sample else None,
            scored_tree=TreeRecord.of(result.scored_tree) if result.scored_tree else None,
            reference=TreeRecord.of(result.reference) if result.reference else None,
        )

    def result(self) -> Result:
        return Result(
            self.scores,
            self.sample.sample() if self.sample else None,
            self.scored_tree.tree() if self.scored_tree else None,
            self.reference.tree() if self.reference else None,
            self.left_out,
            self.undetermined,
            self.queries_without_match,
            self.converged,
            self.departures,
        )
