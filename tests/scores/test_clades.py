from random import Random

from hypothesis import given
from hypothesis import strategies as st

from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.rooting import renumbered
from rovebench.scores.chance import yule_tree
from rovebench.scores.clades import CladeJudge, Verdict, place_species


def with_polytomies(tree, generator, share):
    parents = tree.parents.tolist()
    for node in range(len(tree.taxa), tree.root):
        if generator.random() < share:
            parents = [parents[node] if parent == node else parent for parent in parents]
            parents[node] = -1
    return renumbered(tree.taxa, parents, None, root=tree.root)


def splits(tree, leaves):
    below = [{t for t, on in zip(tree.taxa, row, strict=True) if on} for row in tree.membership()]
    return [frozenset([leaves & clade, leaves - clade]) for clade in below]


def plain_verdict(split, known):
    if min(map(len, split)) < 2:
        return Verdict.TRIVIAL
    if split in known:
        return Verdict.RECOVERED
    clashes = any(all(ours & theirs for ours in split for theirs in other) for other in known)
    return Verdict.CONTRADICTED if clashes else Verdict.UNDECIDED


@given(st.integers(4, 14), st.integers(0, 3), st.sampled_from([0, 0.5, 0.9]), st.integers(0, 9999))
def test_verdicts_are_those_of_plain_sets(count, extra, share, seed):
    generator = Random(seed)
    taxa = [f"t{leaf}" for leaf in range(count + extra)]
    reference = with_polytomies(yule_tree(taxa[:count], generator), generator, share)
    tree = with_polytomies(yule_tree(taxa[::-1], generator), generator, 0.2)
    leaves = frozenset(reference.taxa)
    known, found = splits(reference, leaves), splits(tree, leaves)
    verdicts = CladeJudge(reference).judge(tree)
    assert verdicts.of_nodes == [plain_verdict(split, known) for split in found]
    for verdict in Verdict:
        expected = {split for split in found if plain_verdict(split, known) == verdict}
        assert verdicts.count(verdict) == len(expected)


def test_a_split_counts_once_by_its_smallest_clade():
    tree = parse_newick("((c,(d,e)),((a,b),x));")
    verdicts = CladeJudge(parse_newick("((a,b),c,d,e);")).judge(tree)
    assert verdicts.of_nodes.count(Verdict.RECOVERED) == 3
    (node,) = verdicts.nodes(Verdict.RECOVERED)
    assert [tree.taxa[leaf] for leaf in tree.membership()[node].nonzero()[0]] == ["a", "b"]


def test_a_genus_is_a_clade_and_what_lies_within_it_is_undecided():
    tree = parse_newick("(((A_a,A_b),A_c),(B_a,C_a),(D_a,X_a));")
    judge = CladeJudge(place_species(parse_newick("((A,B),(C,D));"), tree.taxa).tree)
    verdicts = judge.judge(tree)
    assert judge.reference_clades == 2
    counted = Verdict.RECOVERED, Verdict.CONTRADICTED, Verdict.UNDECIDED
    assert [verdicts.count(verdict) for verdict in counted] == [1, 1, 1]
