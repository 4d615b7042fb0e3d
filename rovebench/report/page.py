"""report.html: one file, with nothing loaded from elsewhere."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from rovebench.phylo.tree_files import parse_newick
from rovebench.report.curves import curves_svg
from rovebench.report.table import caveats, chosen_hyperparameters, result_table
from rovebench.report.tanglegram import tanglegram_svg
from rovebench.tracking.records import UNTRAINED, TrialRecord
from rovebench.tracking.sweep_folder import SweepFolder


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
    test, val = result_table(results, "test"), result_table(results, "val")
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
    environment = Environment(
        loader=PackageLoader("rovebench.report"), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        results=results,
        dataset=results["dataset"],
        tables=(test, val),
        caveats=caveats(results),
        chosen=chosen_hyperparameters(results),
        trees=trees,
        curves=curves_svg(curves) if curves else None,
    )
