"""report.html: one file, with nothing loaded from elsewhere."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rovebench.phylo.io.tree_files import parse_newick
from rovebench.report.figures.tanglegram import tanglegram_svg
from rovebench.report.sweep.curves import curves_svg
from rovebench.report.sweep.table import caveats, chosen_hyperparameters, result_tables
from rovebench.report.templating import templates
from rovebench.tracking.records import UNTRAINED, TrialRecord
from rovebench.tracking.sweep_folder import SweepFolder


def render(template: str, **values: Any) -> str:
    return templates().get_template(template).render(dataset=values["results"]["dataset"], **values)


class _TreeFigure(NamedTuple):
    name: str
    record: TrialRecord
    svg: str


def _tree_figure(
    name: str, records: Sequence[TrialRecord], headline: str, folder: SweepFolder
) -> _TreeFigure:
    # The median seed: the best one would flatter the loss.
    ordered = sorted(records, key=lambda record: record.scores["test"][headline])
    record = ordered[len(ordered) // 2]
    trees = folder.files_of(record.trial) / "test_trees"
    reference, inferred = (
        parse_newick((trees / file).read().decode()) for file in ("reference.nwk", "scored.nwk")
    )
    return _TreeFigure(name, record, tanglegram_svg(reference, inferred))


def report_page(
    results: Mapping[str, Any], records: Sequence[TrialRecord], folder: SweepFolder
) -> str:
    tables = result_tables(results)[::-1]
    test = tables[0]
    by_name = defaultdict(list)
    for record in records:
        if record.status == "finished" and record.trial.stage != "search":
            by_name[record.trial.recipe.loss or UNTRAINED].append(record)
    trees = [
        _tree_figure(row.name, by_name[row.name], test.columns[-1].score, folder)
        for row in test.rows
        if test.lower_is_better and row.name in by_name
    ]
    curves = {
        name: [r.curves for r in group] for name, group in by_name.items() if name != UNTRAINED
    }
    held_out = tables[-1]
    panels = {
        "train_map_at_r": ("Training species", "MAP@R"),
        f"{held_out.split}_map_at_r": (f"{held_out.title} species", "MAP@R"),
    }
    return render(
        "report.html",
        results=results,
        tables=tables,
        caveats=caveats(results),
        chosen=chosen_hyperparameters(results),
        trees=trees,
        curves=curves_svg(curves, panels) if curves else None,
    )
