"""The pages' figures: intervals on a common axis, and trees facing the reference."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from markupsafe import Markup

from rovebench.phylo.tree_files import parse_newick
from rovebench.report.tanglegram import tanglegram_svg
from rovebench_leaderboard.pages.columns import all_rows
from rovebench_leaderboard.views import Estimate, Ranking


@dataclass(frozen=True)
class Axis:
    """Positions are SVG attributes, since the pages' policy allows no style attribute."""

    start: float
    end: float
    mark: float | None  # chance, or no difference

    def place(self, value: float) -> str:
        return f"{100 * (value - self.start) / (self.end - self.start):.1f}%"

    def plot(self, estimate: Estimate) -> Markup:
        parts = ['<svg class="plot" aria-hidden="true">']
        if self.mark is not None:
            mark = self.place(self.mark)
            parts.append(f'<line class="mark" x1="{mark}" x2="{mark}" y2="100%"/>')
        if estimate.low is not None and estimate.high is not None:
            low, high = self.place(estimate.low), self.place(estimate.high)
            parts.append(f'<line x1="{low}" x2="{high}" y1="50%" y2="50%"/>')
        parts.append(f'<circle cx="{self.place(estimate.mean)}" cy="50%" r="4"/></svg>')
        return Markup("".join(parts))


def _reach(estimates: Iterable[Estimate]) -> float:
    values = (value for each in estimates for value in (each.mean, each.low, each.high))
    return max((abs(value) for value in values if value), default=1.0)


def headline_axis(ranking: Ranking) -> Axis:
    """From the reference, at 0, to chance or the worst entry."""
    score = ranking.benchmark.headline
    rows = [row for row in all_rows(ranking) if score in row.scores]
    chance = next((row.scores[score].mean for row in rows if row.control == "random trees"), None)
    return Axis(0, _reach(row.scores[score] for row in rows), chance)


def difference_axis(difference: Estimate, *, lower_is_better: bool) -> Axis:
    """Centred on no difference, with the first entry's advantage to the left."""
    reach = _reach([difference]) * (1 if lower_is_better else -1)
    return Axis(-reach, reach, 0)


@lru_cache(maxsize=128)
def tree_figure(reference: str, inferred: str) -> Markup:
    return Markup(tanglegram_svg(parse_newick(reference), parse_newick(inferred)))
