import json
import math
import re

import dendropy
import pytest

from rovebench.phylo.io.jplace import format_jplace
from rovebench.phylo.io.tree_files import read_tree


def tree_of(text, folder):
    (folder / "known.nwk").write_text(text)
    return read_tree(folder / "known.nwk")


def test_the_tree_of_pplacers_manual_is_numbered_as_there(tmp_path):
    tree = tree_of("((A:0.2,B:0.09):0.7,C:0.5);", tmp_path)
    a, pair = tree.taxa.index("A"), int(tree.parents[0])
    found = json.loads(format_jplace(tree, {"new": {a: 0.3, pair: 0.2, tree.root: 0.5}}))
    assert found["tree"] == "((A:0.2{0},B:0.09{1}):0.7{2},C:0.5{3}){4};"
    assert (found["version"], found["placements"][0]["n"]) == (3, ["new"])
    top, second = (dict(zip(found["fields"], p, strict=True)) for p in found["placements"][0]["p"])
    assert (top["edge_num"], top["like_weight_ratio"], top["distal_length"]) == (2, 0.7, 0.7)
    assert (second["edge_num"], second["distal_length"]) == (0, 0.1)
    assert second["likelihood"] == pytest.approx(math.log(0.3))


def test_dendropy_finds_the_branch_whatever_the_names(tmp_path):
    tree = tree_of("(('A {7}',(B,'it''s')),(D,E,F));", tmp_path)
    node = int(tree.parents[tree.taxa.index("B")])
    found = json.loads(format_jplace(tree, {'"x"': {node: 1.0}}))
    read = dendropy.Tree.get(data=found["tree"], schema="newick", is_parse_jplace_tokens=True)
    edge = read.edge_index[found["placements"][0]["p"][0][0]]
    assert {leaf.taxon.label for leaf in edge.head_node.leaf_iter()} == {"B", "it's"}
    assert re.findall(r":1\{(\d)}", found["tree"]) == [*"012345678"]
