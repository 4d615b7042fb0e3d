"""How `compare` and `evaluate` show their results to a person."""

from collections.abc import Mapping, Sequence

from rich.table import Table

from rovebench.cli.output import stdout
from rovebench.errors import listing
from rovebench.names import near_matches

_NAMES_SHOWN = 20
_READINGS = {
    "recall_at_1": "nearest photo is the same species; 1 is perfect",
    "map_at_r": "1 is perfect",
    "recall_at_1_other_specimens": "without the photo's own specimen",
    "queries_without_other_specimen": "left out of those five",
    "queries_without_match": "photos with nothing to retrieve",
    "nmi": "clusters match the species; 1 is perfect",
    "taxa": "leaves scored",
    "clades_recovered": "of the reference's, wherever the roots lie",
    "clades_contradicted": "the tree's that the reference rules out",
    "clades_undecided": "the tree's within a polytomy of the reference",
    "align": "0 is perfect",
    "align_paper": "the paper's form; 0 is perfect, or a star",
    "relative_align": "0 is perfect, 1 is chance",
    "align_error": "Monte Carlo errors of those three",
    "ranked": "may be ranked with the protocol's scores",
    "summary_align": "the same three for the summary tree",
    "robinson_foulds": "splits in only one of the trees",
    "nye_similarity": "higher is better",
    "clustering_info_distance": "bits; 0 is identical",
    "quartet_agreement": "1 is perfect, 1/3 is chance",
    "shuffle_p_value": "chance of as low an align by shuffling",
}


def print_scores(fields: Mapping[str, object]) -> None:
    """Print one field a line. Lists of names are left to the warnings and to --json."""
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(style="dim")
    for name, value in fields.items():
        if not isinstance(value, tuple):
            text = f"{value:.4f}" if isinstance(value, float) else str(value).lower()
            table.add_row(name, text, _READINGS.get(name, ""))
    stdout.print(table)


def with_near_matches(names: Sequence[str], candidates: Sequence[str]) -> str:
    """List names for a warning, each with the candidate that it may be a misspelling of."""
    shown = [
        f"{name} (is it {near[0]}?)" if (near := near_matches(name, candidates)) else name
        for name in names[:_NAMES_SHOWN]
    ]
    return listing([*shown, *names[_NAMES_SHOWN:]], _NAMES_SHOWN)
