"""A ranking as a file, in which a name can become neither a formula nor a command."""

import csv
import io
import json
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from rovebench.errors import InputError
from rovebench.report.latex import latex_text
from rovebench_leaderboard.pages.columns import (
    Column,
    all_rows,
    baseline_text,
    columns_of,
    rank_text,
    suite_cells,
    suite_legend,
    suite_titles,
)
from rovebench_leaderboard.views import SCORES, Benchmark, Estimate, Ranking, Row

_BENCHMARK_FIELDS = ("protocol", "fingerprint")
_ROW_FIELDS = (
    *("rank", "tied", "method", "backbone", "pretraining", "verified", "control", "seeds"),
    *("deterministic", "submitter", "submitter_entries", "code_url", "unranked", "id", "created"),
)


def _csv(ranking: Ranking) -> str:
    benchmark, text = ranking.benchmark, io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    score_names = [score + end for score in SCORES for end in ("", "_low", "_high")]
    header = [*_ROW_FIELDS, *score_names, "benchmark", *_BENCHMARK_FIELDS]
    writer.writerow([*header, *(_suite_header(benchmark) if benchmark.parts else ())])
    for row in all_rows(ranking):
        fields = row.model_dump(mode="json")
        cells = [fields[name] for name in _ROW_FIELDS]
        for score in SCORES:
            found = row.scores.get(score)
            cells += [found.mean, found.low, found.high] if found else [None] * 3
        cells += [benchmark.name, *(getattr(benchmark, name) for name in _BENCHMARK_FIELDS)]
        cells += _suite_values(ranking, row) if benchmark.parts else ()
        writer.writerow(map(_spreadsheet_cell, cells))
    return text.getvalue()


def _suite_header(benchmark: Benchmark) -> list[str]:
    """Name a suite's further columns as `rovebench report` does."""
    each = [f"{benchmark.headline} on {name}" for name in benchmark.datasets]
    return [*each, f"{benchmark.headline}_error", "versus", "difference", "low", "high", "p_value"]


def _suite_values(ranking: Ranking, row: Row) -> list[object]:
    score, found = row.scores.get(ranking.benchmark.headline), row.versus
    return [
        *map(row.datasets.get, ranking.benchmark.datasets),
        score and score.error,
        baseline_text(ranking),
        *(found and getattr(found.estimate, name) for name in ("mean", "low", "high")),
        found and found.p_value,
    ]


def _spreadsheet_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # Some spreadsheets trim a cell, or take a full-width sign for the plain one.
    start = unicodedata.normalize("NFKC", value).lstrip()[:1]
    return f"'{value}" if start in ("=", "+", "-", "@") else value


def _latex(ranking: Ranking) -> str:
    benchmark, columns = ranking.benchmark, columns_of(ranking.benchmark)
    arrows = {True: r"$\downarrow$", False: r"$\uparrow$"}
    titles = [f"{latex_text(c.title)} {arrows[c.lower_is_better]}" for c in columns]
    titles[1:1] = map(latex_text, suite_titles(benchmark))
    legend = "Means, with their 95% intervals over seeds and specimens as sub- and superscripts."
    about = f"{benchmark.name}, protocol {benchmark.protocol}, dataset {benchmark.fingerprint}"
    lines = [
        f"% {latex_text(about)}",
        f"% {latex_text(suite_legend(ranking)) if benchmark.parts else legend}",
        "% = marks a tie, and a dagger an entry that the operator has not verified.",
        r"{\renewcommand{\arraystretch}{1.3}%",
        rf"\begin{{tabular}}{{rll{'r' * len(titles)}}}",
        r"\hline",
        " & ".join(["Rank", "Method", "Backbone", *titles]) + r" \\",
    ]
    for group in (ranking.ranked, ranking.controls, ranking.unranked):
        if scored := [row for row in group if row.scores]:
            lines += [r"\hline", *(_latex_row(row, ranking, columns) for row in scored)]
    return "\n".join([*lines, r"\hline", r"\end{tabular}}", ""])


def _latex_row(row: Row, ranking: Ranking, columns: list[Column]) -> str:
    name = latex_text(row.method)
    if row.control:
        name = rf"\textit{{{name}}}"
    elif not row.verified:
        name += r"$^\dagger$"
    scores = [_latex_score(column, row.scores.get(column.score)) for column in columns]
    scores[1:1] = (latex_text(cell).replace("-", "$-$") for cell in suite_cells(row, ranking))
    return " & ".join([rank_text(row), name, latex_text(row.backbone), *scores]) + r" \\"


def _latex_score(column: Column, estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    ends = (f"{at}{{{end}}}" for at, end in zip("_^", column.bounds(estimate), strict=False))
    return f"${column.number(estimate.mean)}{''.join(ends)}$"


def _json(ranking: Ranking) -> str:
    return json.dumps({"format_version": 1, **ranking.model_dump(mode="json")}, indent=2) + "\n"


class Format(NamedTuple):
    title: str
    file: str
    media_type: str
    write: Callable[[Ranking], str]


FORMATS = {
    "csv": Format("CSV", "ranking.csv", "text/csv", _csv),
    "latex": Format("LaTeX", "ranking.tex", "text/plain", _latex),
    "json": Format("JSON", "ranking.json", "application/json", _json),
}


def export(ranking: Ranking, format: str) -> str:
    chosen = FORMATS.get(format.strip().lower())
    if chosen is None:
        raise InputError(f"Unknown format {format!r}. Use one of {', '.join(FORMATS)}.")
    return chosen.write(ranking)
