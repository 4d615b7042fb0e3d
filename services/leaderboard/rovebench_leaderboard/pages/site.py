"""A copy of the pages and exports that needs no server."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from rovebench.errors import InputError, RovebenchError, listing
from rovebench.folders import staging
from rovebench_leaderboard.pages.columns import all_rows
from rovebench_leaderboard.pages.exports import FORMATS
from rovebench_leaderboard.pages.links import comparison_folder, entry_folder, ranking_folder
from rovebench_leaderboard.pages.rendering import Pages, suggested_pairs
from rovebench_leaderboard.views import Ranking, Reader

_PAGES = Pages(static=True)
_MARKER = "rovebench-site.json"
_OURS = (_MARKER, "index.html", "benchmarks", "entries", "compare")


def write_site(reader: Reader, out: Path) -> None:
    """Write the site into `out`, in place of an earlier one. Other files there are kept."""
    _refuse_other_files(out)
    # The earlier site stays whole if the server fails midway.
    with staging(out) as partial:
        for name, text in _files(reader):
            Path(partial, name).parent.mkdir(parents=True, exist_ok=True)
            Path(partial, name).write_text(text, encoding="utf-8", newline="")
        _refuse_other_files(out)  # again: some may have been saved there meanwhile
        for name in _OURS:
            if (out / name).is_dir():
                shutil.rmtree(out / name)
            if Path(partial, name).exists():
                Path(partial, name).replace(out / name)


def _refuse_other_files(out: Path) -> None:
    taken = [name for name in _OURS if (out / name).exists()]
    if taken and _MARKER not in taken:
        raise InputError(
            f"{out} has {listing(taken)}, which no export wrote and this one would replace. "
            "Give another folder."
        )


def _files(reader: Reader) -> Iterator[tuple[str, str]]:
    rankings = [reader.ranking(benchmark.name) for benchmark in reader.benchmarks()]
    yield _MARKER, '{"format_version": 1}\n'
    yield "index.html", _PAGES.home(rankings)
    for ranking in rankings:
        yield from _ranking_files(ranking)
        yield from _ranking_files(reader.ranking(ranking.benchmark.name, verified_only=True))
        ids = [row.id for row in all_rows(ranking) if row.id is not None]
        for entry in map(reader.entry, ids):
            yield f"{entry_folder(entry.id)}index.html", _PAGES.entry(entry, ranking)
        for pair in sorted({pair for each in ids for pair in suggested_pairs(ranking, each)}):
            yield f"{comparison_folder(*pair)}index.html", _PAGES.comparison(reader.compare(*pair))


def _ranking_files(ranking: Ranking) -> Iterator[tuple[str, str]]:
    name = ranking.benchmark.name
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise RovebenchError(f"The server has a benchmark {name!r}, which cannot name a folder.")
    folder = ranking_folder(name, ranking.verified_only)
    yield f"{folder}index.html", _PAGES.ranking(ranking)
    for each in FORMATS.values():
        yield folder + each.file, each.write(ranking)
