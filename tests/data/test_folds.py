import hashlib
import json
from collections import Counter
from random import Random

import pytest

from rovebench.data.opening import read_dataset, read_folds
from rovebench.data.reading.folds import deal_folds
from rovebench.errors import InputError
from rovebench.phylo.bipartitions import split_masks
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.protocols import STANDARD_2
from rovebench.scores.chance import yule_tree


def named(fold, split):
    return {name for name, its in fold.items() if its == split}


def deal(tree, folds=3, *, lacking=(), seed=0):
    genera = {name: name.split()[0] for name in (*tree.taxa, *lacking)}
    leaf_of = {name: name for name in tree.taxa}
    return deal_folds(genera, folds, reference=tree, leaf_of=leaf_of, seed=seed)


def yule(count, seed):
    return yule_tree([f"Genus{number} x" for number in range(count)], Random(seed))


@pytest.mark.parametrize("seed", range(12))
def test_each_species_is_tested_once_in_even_folds_that_can_be_scored(seed):
    count, number = 25 + 7 * seed, 2 + seed % 4
    tree, lacking = yule(count, seed), ["Genus3 y", "Stray a", "Stray b"]
    folds = deal(tree, number, lacking=lacking, seed=seed)
    tests = [named(fold, "test") for fold in folds]
    assert Counter(name for test in tests for name in test) == Counter([*tree.taxa, *lacking])
    assert max(map(len, tests)) <= 1.4 * min(map(len, tests))
    for fold, test in zip(folds, tests, strict=True):
        assert ("Genus3 y" in test) == ("Genus3 x" in test)
        assert ("Stray a" in test) == ("Stray b" in test)
        assert len({*tree.taxa} - {*fold}) >= 2
        for split in ("test", "val"):
            assert split_masks(tree.pruned(named(fold, split) & {*tree.taxa}))


def test_the_folds_are_whole_clades(clean):
    folds = read_folds(clean, protocol=STANDARD_2)
    genera = ["".join(sorted({name[0] for name in fold.splits["test"]})) for fold in folds]
    assert genera == ["AB", "CD", "EF"]
    assert [(fold.fold, fold.folds) for fold in folds] == [(0, 3), (1, 3), (2, 3)]
    assert read_dataset(clean, protocol=STANDARD_2, fold=2).fingerprint == folds[2].fingerprint
    assert read_dataset(clean).fold is read_dataset(clean).folds is None


def test_without_a_tree_genera_stay_whole():
    genera = {f"G{genus} s{n}": f"G{genus}" for genus in range(12) for n in range(1 + genus % 4)}
    folds = deal_folds(genera, 3)
    assert sorted(name for fold in folds for name in named(fold, "test")) == sorted(genera)
    for fold in folds:
        assert len({(genus, fold.get(name)) for name, genus in genera.items()}) == 12


def test_a_test_set_has_the_same_validation_under_every_seed_and_order_of_the_tree():
    tree = yule(60, 0)
    folds = [fold for seed in range(12) for fold in deal(tree, seed=seed)]
    tests = {frozenset(named(fold, "test")) for fold in folds}
    assert 3 < len(tests) < len(folds)
    assert len({frozenset(fold.items()) for fold in folds}) == len(tests)
    assert deal(parse_newick(format_newick(tree))) == folds[:3]


def test_the_deal_never_changes():
    text = json.dumps([deal(yule(80, seed)) for seed in range(3)], sort_keys=True)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "f3a5793401d87aeb"


def test_the_fingerprint_covers_the_specimens_but_not_their_names(clean, twelve):
    def fingerprint(specimen):
        rows = [f"{s}/{n}.png,{s},{specimen.format(s, n)}" for s in twelve for n in range(2)]
        (clean / "manifest.csv").write_text("\n".join(["path,species,specimen", *rows]))
        return read_dataset(clean, protocol=STANDARD_2).fingerprint

    assert fingerprint("{0}") == fingerprint("box {0}") != fingerprint("{0} {1}")
    assert fingerprint("{0} {1}") == fingerprint("")


def test_a_stated_split_gives_way_with_a_warning(tmp_path, write_photos, twelve, caplog):
    folders = [f"{('train', 'val', 'test')[n % 3]}/{name}" for n, name in enumerate(twelve)]
    folds = read_folds(write_photos(tmp_path, folders), protocol=STANDARD_2)
    assert all(len({name[0] for name in fold.splits["test"]}) == 2 for fold in folds)
    assert "states is not used" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"protocol": STANDARD_2, "folds": 4}, "cannot be dealt into 4 folds"),
        ({"protocol": STANDARD_2, "folds": 1}, "2 or more"),
        ({"protocol": STANDARD_2, "fold": 3}, "give 0 to 2"),
        ({"fold": 1}, "standard-1 has no folds"),
    ],
)
def test_folds_that_cannot_be_are_refused(clean, options, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(clean, **options)


def test_data_check_shows_every_fold(cli, clean):
    found = cli("data", "check", clean, "--protocol", "standard-2", "--fold", 1, "--json").json
    assert [fold["splits"]["test"][0][0] for fold in found["folds"]] == ["A", "C", "E"]
    assert found["folds"][1] == {name: found[name] for name in ("fold", "splits", "fingerprint")}
    assert cli("data", "check", clean, "--protocol", "standard-2").stdout.count("Fold ") == 3


@pytest.mark.parametrize("name", ["eu_moths", "fishes"])
def test_real_folds_resolve_a_tree_in_test_and_validation(shared, name):
    for fold in read_folds(shared / "data" / name, protocol=STANDARD_2):
        assert len(fold.splits["test"]) == pytest.approx(len(fold.species) / 3, rel=0.1)
        assert len(fold.splits["val"]) >= 12
