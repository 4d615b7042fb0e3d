"""`tree --constraint`, and a stopped `tree` that is run again."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rovebench import InferenceSettings, InputError, estimate_tree, read_tree, write_embeddings
from rovebench.cli.analysis import tree_progress
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.posterior.summaries import clade_names
from rovebench.traits import resampling
from rovebench.traits.tips import Tips
from rovebench.workflows.tree.taxa import match_taxa
from tests.traits.simulated import species, specimens

NAMES = ("Aus a", "Aus b", "Bus a", "Bus b", "Cus a", "Dus a", "Eus a")
PHOTOS = specimens(replace(species(7, traits=12, seed=4)[1], taxa=NAMES), photos=3, noise=0.7)
QUICK = ("--moves", 10_000, "--resamples", 4)
A, B = NAMES[:2], NAMES[2:4]


@pytest.fixture
def command(tmp_path):
    write_embeddings(PHOTOS, tmp_path / "photos.npz")
    return "tree", tmp_path / "photos.npz", "--out", tmp_path / "out", *QUICK


def given_clades(constraint, tips=None, **options):
    constraint = constraint if constraint == "taxonomy" else parse_newick(constraint)
    matched = match_taxa(tips or Tips.named(NAMES), constraint=constraint, **options)
    return set(clade_names(matched.constraint)[:-1])


@pytest.mark.parametrize(
    ("constraint", "outgroup", "expected"),
    [
        ("taxonomy", (), {A, B}),
        ("((Aus,Cus_a),(Bus_a,Zus_z));", (), {A, (*A, "Cus a")}),
        ("(Aus_a,Bus_a,(Cus_a,Dus_a));", "Dus", {("Aus a", "Bus a"), ("Aus a", "Bus a", "Cus a")}),
        ("((Aus_a,Bus_a),Cus_a);", "Eus", {("Aus a", "Bus a"), ("Aus a", "Bus a", "Cus a")}),
        ("taxonomy", "Cus,Dus", {A, B, NAMES[4:6], (*A, *B, "Eus a")}),
    ],
)
def test_the_clades_that_a_constraint_gives(constraint, outgroup, expected):
    assert given_clades(constraint, outgroup=outgroup) == expected


def test_the_tips_of_a_species_stay_together_on_its_leaf():
    tips = Tips({"Aus a m": "Aus a", "Aus a f": "Aus a", "B": "Bus a", "C": "Cus a"}, by="sex")
    sexes = ("Aus a f", "Aus a m")
    assert given_clades("((Aus_a,Bus_a),Cus_a);", tips) == {sexes, (*sexes, "B")}


def test_a_rank_is_kept_only_where_no_species_lacks_it(caplog):
    families = dict(zip(NAMES, "XXXXXYY", strict=True))
    lineages = {name: {"family": family} for name, family in families.items()}
    for name in (*A, *B):
        lineages[name]["tribe"] = "T"
    assert given_clades("taxonomy", lineages=lineages) == {A, B, NAMES[:5], NAMES[5:]}
    assert "Cus a (no tribe)" in caplog.text


@pytest.mark.parametrize(
    ("constraint", "options", "words"),
    [
        ("(Cus,Dus,Eus);", {}, "constrains nothing"),
        ("((x,y),z);", {}, "holds 0 of"),
        ("taxonomy", {"outgroup": "Aus a,Bus a"}, "no root can part"),
        ("taxonomy", {"known_tree": parse_newick("((Aus,Bus),Cus);")}, "Give either"),
    ],
)
def test_a_constraint_that_cannot_apply_is_refused(constraint, options, words):
    with pytest.raises(InputError, match=words):
        given_clades(constraint, **options)


@pytest.mark.parametrize("engine", ["native", "upgma"])
def test_given_clades_are_kept_and_marked_and_get_no_support(cli, command, tmp_path, engine):
    (tmp_path / "given.nwk").write_text("((Aus,Eus),(Bus,Cus,Dus));")
    summary = cli(
        *command, "--constraint", tmp_path / "given.nwk", "--engine", engine, "--json"
    ).json
    expected = {A, B, (*A, "Eus a"), NAMES[2:6]}
    marked = [clade for clade in summary["clades"] if clade["constrained"]]
    assert {tuple(clade["taxa"]) for clade in marked} == expected
    assert {(clade["probability"], clade["specimen_support"]) for clade in marked} == {(1, 1)}
    assert set(clade_names(parse_newick(summary["constraint"]))[:-1]) == expected
    out = tmp_path / "out"
    assert set(clade_names(read_tree(out / "tree.nwk"))) > expected
    assert (out / "support.tree").read_text().count("[&constrained=1") == 4
    assert (out / "tree.svg").read_text().count("#d55e00") == 4 + 1  # and one in the key
    assert "given as a constraint" in (out / "report.html").read_text()


def test_from_python_only_the_inferred_clades_have_support():
    settings = InferenceSettings(moves=10_000)
    estimate = estimate_tree(PHOTOS, settings, constraint="taxonomy", resamples=2)
    values = zip(clade_names(estimate.tree)[:-1], estimate.tree.support[7:-1], strict=True)
    assert {clade for clade, value in values if np.isnan(value)} == {A, B}


@pytest.mark.parametrize("engine", ["native", "upgma"])
def test_a_run_stopped_while_resampling_continues(cli, command, tmp_path, monkeypatch, engine):
    command, out = (*command, "--engine", engine, "--json"), tmp_path / "out"
    expected = cli(*command).json
    resampled, counts = resampling.resampled, []

    def three_at_most(embeddings, count, rng):
        counts.append(count)
        yield from resampled(embeddings, min(count, 3), rng)
        if count > 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(resampling, "resampled", three_at_most)
    assert cli(*command).code == 130
    assert json.loads((out / "summary.json").read_text())["resamples"] == 0
    assert cli(*command).json | {"seconds": 0} == expected | {"seconds": 0}
    assert counts == [4, 1]
    assert {path.name for path in out.iterdir()} == set(expected["files"])


def test_a_log_shows_the_time_left(cli, command, monkeypatch):
    monkeypatch.setattr(tree_progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(tree_progress, "_SECONDS_TO_JUDGE_PACE", 0)
    lines = [line for line in cli(*command).stderr.splitlines() if line.endswith(" left")]
    assert {line.split(":")[0] for line in lines} == {"Sampling", "Resampling specimens"}
