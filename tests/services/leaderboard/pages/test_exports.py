import csv
import io
import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rovebench.errors import InputError
from rovebench_leaderboard.pages.exports import export
from rovebench_leaderboard.views import Ranking
from tests.services.leaderboard.pages.examples import AWKWARD, ExampleBoard

RANKING = ExampleBoard().ranking("beetles")
NAMES = st.text(st.sampled_from("\\{}%&$#_^~=+-@\"',; \t\r\nab\N{GREEK SMALL LETTER BETA}"))


def named(text):
    fields = dict.fromkeys(("method", "backbone", "pretraining", "submitter"), text)
    row = RANKING.ranked[1].model_copy(update=fields)
    return RANKING.model_copy(update={"ranked": [row], "controls": [], "unranked": []})


def csv_rows(ranking):
    return list(csv.DictReader(io.StringIO(export(ranking, "csv"), newline="")))


def test_csv_has_every_row_with_unrounded_scores():
    rows = csv_rows(RANKING)
    assert [row["rank"] for row in rows] == ["1", "1", "3", "4", "", "", "", ""]
    assert [row["tied"] for row in rows[:3]] == ["True", "True", "False"]
    interval = [float(rows[1][f"relative_align{end}"]) for end in ("_low", "", "_high")]
    assert interval == [0.9 * 0.42, 0.42, 1.1 * 0.42]
    assert (rows[5]["control"], rows[5]["nmi"], rows[5]["align_low"]) == ("random trees", "", "")
    assert rows[6]["unranked"] == "Ranking needs 3 seeds."
    assert {row["protocol"] for row in rows} == {"standard-1"}


@given(NAMES)
@example("\N{FULLWIDTH EQUALS SIGN}1+1")
@example("\t@SUM(A1)")
def test_a_name_is_one_cell_and_no_formula(name):
    (row,) = csv_rows(named(name))
    risky = re.match(r"\s*[=+\-@\N{FULLWIDTH EQUALS SIGN}]", name)
    for field in ("method", "backbone", "pretraining", "submitter"):
        assert row[field] == (f"'{name}" if risky else name)


def test_latex_worked_example():
    lines = export(RANKING, "LaTeX").splitlines()
    rows = [line.split(" & ") for line in lines if line.endswith(r"\\")]
    assert rows[0][3:6] == [
        r"Relative align $\downarrow$",
        r"Align $\downarrow$",
        r"R@1 \% $\uparrow$",
    ]
    assert rows[1][:4] == ["=1", r"proxynca$^\dagger$", "resnet50", "$0.400_{0.360}^{0.440}$"]
    assert rows[2][1] == "multisimilarity"
    assert rows[4][2] == (
        r"=1+1 \textless{}b\textgreater{}a \& b\textless{}/b\textgreater{} "
        r"\texttt{\char34}q\texttt{\char34} 50\% \textbackslash{}relax\_\{x\} "
        r"\#\$\textasciitilde{}\textasciicircum{}"
    )
    assert rows[6][1:6] == [r"\textit{random trees}", "", "$1.000$", "$9.00$", ""]
    assert [len(row) for row in rows] == [8] * 8  # no row for the entry without scores


@given(NAMES)
def test_a_name_adds_no_latex_command_cell_or_line(name):
    def structure(text):
        letters = r"\\[&%$#_{}]|\\text(backslash|ascii\w+)\{\}|\\texttt\{\\char34\}|\{\}"
        return re.findall(r"[\\{}%&$#_^~\r\n]", re.sub(letters, "", export(named(text), "latex")))

    assert structure(name) == structure("plain")


def test_json_reads_back_as_the_ranking():
    stored = json.loads(export(RANKING, "json"))
    assert stored["format_version"] == 1
    assert stored["ranked"][3]["method"] == AWKWARD
    assert Ranking.model_validate(stored) == RANKING


def test_the_papers_protocol_leads_with_its_own_score():
    benchmark = RANKING.benchmark.model_copy(update={"headline": "align_paper"})
    table = export(RANKING.model_copy(update={"benchmark": benchmark}), "latex")
    assert "Backbone & Align (paper)" in table
    assert "resnet50 & $3.20_" in table


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match=r"'xlsx'.*csv, latex, json"):
        export(RANKING, "xlsx")
