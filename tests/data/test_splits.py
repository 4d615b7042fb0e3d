import csv
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.data.reading.clade_splits import hold_out
from rovebench.data.simulation.evolution import simulate_tree
from rovebench.names import genus_of
from rovebench.phylo.io.tree_files import parse_newick, read_tree
from rovebench.phylo.reference import match_reference
from rovebench.protocols import STANDARD_1


def split(tree, **options):
    return hold_out({taxon: genus_of(taxon) for taxon in tree.taxa}, reference=tree, **options)


def ladder(names):
    return "(" * (len(names) - 1) + names[0] + "".join(f",{name})" for name in names[1:])


def families(table, rank, species):
    with table.open() as file:
        family_of = {next(iter(row.values())): row[rank] for row in csv.DictReader(file)}
    return Counter(family_of[name] for name in species)


class TestWorkedExamples:
    def test_the_choice_is_pinned(self):
        """A change here changes every score, and so makes a new protocol."""
        sizes = {"a": 6, "b": 4, "c": 5, "d": 7, "e": 3, "f": 5}
        clades = {key: ladder([f"{key}{n}" for n in range(size)]) for key, size in sizes.items()}
        tree = parse_newick("((({a},{b}),{c}),({d},({e},{f})));".format(**clades))
        chosen = [
            tuple(
                "".join(sorted(name[0] for name in held)) for held in split(tree, seed=s).values()
            )
            for s in range(3)
        ]
        assert chosen == [("eeefffff", "ddddddd"), ("aaaaaabbbb", "ccccc"), ("bbbbccccc", "aaaaaa")]

    def test_moths_are_held_out_by_family(self, shared):
        folder = shared / "data/eu_moths"
        held = split(read_tree(folder / "phylogeny.nwk"))
        test, val = (families(folder / "taxonomy.csv", "family", names) for names in held.values())
        assert test == {"Geometridae": 17, "Sphingidae": 3}
        assert val == {"Erebidae": 8, "Notodontidae": 5}

    def test_rove_beetles_are_held_out_by_subfamily(self, shared):
        folder = shared / "data/rove_tree_11"
        held = split(read_tree(folder / "reference_phylogeny.nwk"))
        test, val = (families(folder / "genera.csv", "subfamily", names) for names in held.values())
        assert (test, val) == ({"Paederinae": 14}, {"Xantholininae": 9})

    @pytest.mark.parametrize("name", ["eu_moths", "kew_leaves"])
    def test_three_seeds_test_mostly_different_species(self, shared, name):
        tree = read_tree(shared / "data" / name / "phylogeny.nwk")
        tests = [split(tree, seed=seed)["test"] for seed in range(3)]
        for one, other in [(0, 1), (0, 2), (1, 2)]:
            assert len(tests[one] & tests[other]) <= len(tests[one]) / 2

    def test_the_order_of_the_tree_file_plays_no_part(self):
        names = [f"t{number}" for number in range(20)]
        mirrored = "".join(f"({name}," for name in names[:0:-1]) + names[0] + ")" * 19
        assert split(parse_newick(ladder(names) + ";")) == split(parse_newick(mirrored + ";"))

    def test_without_a_tree_genera_stay_whole(self):
        genera = {f"g{genus}_{n}": f"g{genus}" for genus in range(15) for n in range(genus % 4 + 1)}
        for seed in range(4):
            held = hold_out(genera, seed=seed)
            assert [len(names) / 36 for names in held.values()] == pytest.approx(
                [0.3, 0.2], abs=0.05
            )
            for names in held.values():
                held_genera = {genera[name] for name in names}
                assert names == {name for name in genera if genera[name] in held_genera}

    def test_a_single_genus_is_divided(self):
        held = hold_out({f"class_{number}": "class" for number in range(20)})
        assert (len(held["test"]), len(held["val"])) == (6, 4)


@given(count=st.integers(10, 70), tree_seed=st.integers(0, 99), seed=st.integers(-5, 10**12))
def test_any_binary_tree_gives_splits_that_can_be_scored(count, tree_seed, seed):
    tree = simulate_tree(count, np.random.default_rng(tree_seed))
    test, val = split(tree, seed=seed).values()
    assert not test & val
    assert len(test | val) <= count - 2
    for names in (test, val):
        assert match_reference(tree, names, protocol=STANDARD_1).problem is None
    if count >= 30:
        assert [len(test) / count, len(val) / count] == pytest.approx([0.3, 0.2], abs=0.1)


class TestErrors:
    def test_nine_species_are_too_few(self):
        assert split(parse_newick(ladder(list("abcdefghi")) + ";")) is None

    def test_a_star_tree_cannot_be_scored(self):
        assert split(parse_newick(f"({','.join('abcdefghijklmnopqrst')});")) is None
