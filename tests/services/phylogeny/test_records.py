from random import Random

from hypothesis import given
from hypothesis import strategies as st

from rovebench.errors import InputError
from rovebench.phylo.io.records import TreeRecord
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.scores.chance import yule_tree


@given(st.integers(2, 6), st.integers(), st.data())
def test_arrays_from_a_client_are_refused_or_are_a_tree_that_newick_can_hold(leaves, seed, data):
    record = TreeRecord.of(yule_tree("abcdef"[:leaves], Random(seed)))
    assert record.checked_tree().parents.tolist() == record.parents
    node = data.draw(st.integers(0, len(record.parents) - 1))
    record.parents[node] = data.draw(st.integers(-1, 2 * leaves))
    try:
        tree = record.checked_tree()
    except InputError:
        return
    parsed = parse_newick(format_newick(tree))
    assert (sorted(parsed.taxa), len(parsed.parents)) == (record.taxa, len(record.parents))
