import io

import pytest
from rich.console import Console
from scipy import stats

from rovebench.report.sweep.table import caveats, result_table
from rovebench.report.sweep.terminal import print_results
from tests.report.results import results_with


def row(loss, relative_align, *, stage="final", converged=True, **more):
    scores = {"recall_at_1": 0.5, "nmi": 0.25, "map_at_r": 0.1, "align": 10 * relative_align}
    scores |= {"relative_align": relative_align, "align_paper": 1 - relative_align}
    names = {"loss": loss, "method": loss or "untrained backbone", "settings": {}, "stage": stage}
    return names | scores | {"split": "test", "converged": converged} | more


def results(protocol="standard-1", name="moths"):
    seeds = {
        "margin": [0.70, 0.72, 0.74],
        "lifted": [0.50, 0.52, 0.57],
        "arcface": [0.49, 0.55, 0.58],
    }
    runs = [row(loss, value) for loss, values in seeds.items() for value in values]
    runs += [row("triplet", 0.1), row("triplet", 0.1, converged=False)]
    runs += [row("margin", 0.0, stage="search")]
    facts = {"missing_from_tree": ["[b]Aus bus"], "splits": {"val": [], "test": ["a", "b"]}}
    return results_with(runs, [row(None, 0.8, stage="control")], protocol, name=name, **facts)


def ranking(table):
    return [(row.rank, row.name) for row in table.rows]


def test_losses_are_ranked_with_ties_and_the_unconverged_and_controls_are_not():
    assert ranking(result_table(results(), "test")) == [
        ("=1", "lifted"),
        ("=1", "arcface"),
        ("3", "margin"),
        ("not tested", "triplet"),
        ("", "untrained backbone"),
    ]


def test_recall_among_other_specimens_stands_beside_the_old_score_where_it_is_known():
    runs = [row("margin", 0.7, recall_at_1_other_specimens=0.375)]
    table = result_table(results_with(runs, []), "test")
    assert table.header[:2] == ["R@1 %", "R@1 %, other specimens"]
    assert table.cells(table.rows[0])[:2] == ["50.0", "37.5"]
    assert "R@1 %, other specimens" not in result_table(results(), "test").header


def test_the_papers_protocol_ranks_by_its_own_score():
    assert ranking(result_table(results("paper-2022"), "test"))[0] == ("1", "margin")


def test_intervals_are_student_t_over_the_final_seeds_alone():
    margin = result_table(results(), "test").rows[2]
    mean, half_width = margin.scores["relative_align"]
    expected = stats.ttest_1samp([0.70, 0.72, 0.74], 0).confidence_interval(0.95)
    assert (mean - half_width, mean + half_width) == pytest.approx(tuple(expected))


def test_the_terminal_flags_what_did_not_converge_and_keeps_names_as_text():
    console = Console(file=io.StringIO(), width=40, markup=False)
    print_results(results(name="[red]moths :bug:"), console)
    text = console.file.getvalue()
    for expected in (
        "triplet*",
        "did not converge",
        "0.720 ± 0.050",
        "[red]moths :bug:",
        "[b]Aus bus",
    ):
        assert expected in text


def test_a_frozen_method_is_ranked_one_seed_is_not_tested_and_chance_draws_a_line():
    runs = [row("lucky", 0.2), row(None, 0.6, method="resnet18", deterministic=True)]
    runs += [row("wild", value) for value in (0.1, 0.1, 0.9)]
    runs += [row("steady", value) for value in (0.40, 0.41, 0.42)]
    chance = row(None, 1.0, method="random trees", stage="control")
    found = results_with(runs, [chance], splits={"val": [], "test": ["a"]})
    assert ranking(result_table(found, "test")) == [
        ("1", "steady"),
        ("2", "resnet18"),
        ("3", "wild"),
        ("not tested", "lucky"),
        ("", "random trees"),
    ]
    assert caveats(found)[-1].endswith("any method that is: wild.")


def test_without_a_tree_the_highest_map_at_r_is_first():
    scores = {"low": (0.1, 0.11), "high": (0.8, 0.81)}
    no_tree = dict.fromkeys(("align", "relative_align"))
    runs = [row(n, 0, map_at_r=value) | no_tree for n in scores for value in scores[n]]
    assert ranking(result_table(results_with(runs, []), "test")) == [("1", "high"), ("2", "low")]


def printed(found):
    console = Console(file=io.StringIO(), markup=False)
    print_results(found, console)
    return console.file.getvalue()


def test_seeds_cannot_rank_two_deterministic_methods():
    runs = [row(None, v, method=n, deterministic=True) for n, v in (("a", 0.3), ("b", 0.9))]
    found = results_with(runs, [row(None, 0.8, stage="control")], splits={"val": [], "test": ["a"]})
    assert ranking(result_table(found, "test"))[:2] == [("not tested", "a"), ("not tested", "b")]
    first, second, third = printed(found).splitlines()[:3]
    assert first.startswith("a has the best mean relative align, 0.300")
    assert second.startswith("It is not tested against the untrained backbone. It is 0.500 better")
    assert third.startswith("No difference from the untrained backbone could have been seen")


def test_no_interval_leaves_the_range_of_its_score():
    runs = [row("wild", 0.4, recall_at_1=0.427), row("wild", 0.9, recall_at_1=0.605)]
    chance = row(None, 1.0, method="random trees", stage="control")
    found = results_with(runs, [chance], splits={"val": [], "test": list("abcdefghijklmn")})
    table = result_table(found, "test")
    assert table.cells(table.rows[0]) == [
        "51.6 (0.0 to 100.0)",
        "25.0 ± 0.0",
        "6.50 (0.00 to 12.00)",  # 14 species have at most 12 clades
        "0.650 (0.000 to 1.200)",
    ]
