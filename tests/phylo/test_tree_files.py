import subprocess
import sys
from dataclasses import replace
from random import Random

import dendropy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.errors import InputError
from rovebench.names import name_key
from rovebench.phylo.io.tree_files import (
    format_newick,
    format_nexus,
    parse_newick,
    read_tree,
    read_trees,
)
from rovebench.scores.chance import yule_tree
from tests.scores.plain import clades

REAL_FILES = {
    "bacteria_scientific_lengths.nwk": (720, 1),
    "beast_mcc.tree": (15, 1),
    "figtree_carnivores.tree": (63, 1),
    "iqtree_support.treefile": (41, 1),
    "mega_quoted_labels.nwk": (7, 1),
    "mesquite_ants.nex": (18, 1),
    "mrbayes_consensus.con.tre": (12, 1),
    "mrbayes_sample.t": (27, 10),
    "opentree_ott_names.tre": (32, 1),
    "paup_polytomies.tre": (30, 26),
    "paup_translate_multiline.nex": (69, 2),
    "phyldog.nhx": (16, 1),
    "raxml_branch_labels.tre": (64, 1),
    "raxml_gene_trees_crlf.tre": (6, 30),
    "revbayes_map.tre": (23, 1),
    "timetree_mammals.nwk": (25, 1),
}
NEXUS = """#NEXUS
begin taxa; dimensions ntax=3; taxlabels a 'b c' d; end;
begin trees; translate 1 a, 2 'b c', 3 d; tree one = [&R] ((1:1,2:1)[&x={1,2}]:1,3:2); end;
"""
names = st.text("aB1 _'\"()[]:;,=&#-\\{}\u00e9", min_size=1, max_size=6).map(str.strip)


def annotated_tree():
    tree = parse_newick("(('Aus bus':1,O_Brien:1):2,'c (x)':3);")
    ages = [[np.nan, np.nan]] * 3 + [[0.5, 1.5], [3, 3]]
    return replace(tree, support=np.array([1, 1, 1, 0.75, 1])), {"age_95%_HPD": ages}


def ladder(depth):
    return "(" * depth + "t0" + "".join(f",t{leaf + 1})" for leaf in range(depth)) + ";"


class TestRoundTrips:
    @given(st.lists(names.filter(bool), min_size=2, max_size=8, unique_by=name_key), st.integers())
    def test_any_names_survive_both_formats(self, taxa, seed):
        tree = yule_tree(taxa, Random(seed))
        for text in (format_newick(tree), format_nexus([tree])):
            again = parse_newick(text)
            assert set(again.taxa) == set(taxa)
            assert set(clades(again)) == set(clades(tree))

    def test_a_tree_5000_levels_deep(self):
        limit = sys.getrecursionlimit()
        assert format_newick(parse_newick(ladder(5000))) == ladder(5000)
        assert sys.getrecursionlimit() == limit

    def test_dendropy_reads_support_and_annotations(self):
        tree, notes = annotated_tree()
        assert format_newick(tree) == "(('Aus bus':1,O_Brien:1)0.75:2,'c (x)':3)1;"
        text = format_nexus([tree], names=["mcc"], annotations=[notes])
        (theirs,) = dendropy.TreeList.get(data=text, schema="nexus")
        pair = theirs.mrca(taxon_labels=["Aus bus", "O Brien"])
        assert (theirs.label, theirs.is_rooted, pair.edge.length) == ("mcc", True, 2)
        assert pair.annotations.values_as_dict() == {
            "posterior": "0.75",
            "age_95%_HPD": ["0.5", "1.5"],
        }

    def test_ape_reads_both_formats(self, tmp_path, program):
        tree, notes = annotated_tree()
        (tmp_path / "t.nwk").write_text(format_newick(tree))
        (tmp_path / "t.nex").write_text(format_nexus([tree], annotations=[notes]))
        script = (
            "for (t in list(ape::read.tree('t.nwk'), ape::read.nexus('t.nex'))) "
            "cat(t$tip.label, t$edge.length, '\\n', sep='|')"
        )
        output = subprocess.check_output(
            [program("Rscript"), "-e", script], cwd=tmp_path, text=True
        )
        assert output.replace("'", "").splitlines() == ["Aus bus|O_Brien|c (x)|2|1|1|3|"] * 2

    def test_names_that_newick_allows_reach_other_programs_without_quotes(self, tmp_path, program):
        taxa = ("Polygonia_c-album", "M\u00fcller", "a|b/c", "x+y@z#1")
        tree = yule_tree(taxa, Random(0))
        (tmp_path / "t.nwk").write_text(format_newick(tree), encoding="utf-8")
        (tmp_path / "t.nex").write_text(format_nexus([tree]), encoding="utf-8")
        script = "cat(ape::read.tree('t.nwk')$tip.label, ape::read.nexus('t.nex')$tip.label)"
        output = subprocess.check_output([program("Rscript"), "-e", script], cwd=tmp_path)
        assert sorted(output.decode().split()) == sorted(taxa * 2)
        theirs = dendropy.Tree.get(
            data=format_newick(tree), schema="newick", preserve_underscores=True
        )
        assert {taxon.label for taxon in theirs.taxon_namespace} == set(taxa)


class TestRealFiles:
    @pytest.mark.parametrize(("name", "counts"), REAL_FILES.items())
    def test_counts_and_clades(self, shared, name, counts):
        path = shared / "formats/trees" / name
        trees = read_trees(path)
        assert [len(tree.taxa) for tree in trees] == [counts[0]] * counts[1]

        schema = "nexus" if path.read_text().lower().startswith("#nexus") else "newick"
        theirs = dendropy.TreeList.get(path=path, schema=schema, preserve_underscores=True)[-1]
        groups = {frozenset(leaf.taxon.label for leaf in node.leaf_iter()) for node in theirs}
        assert set(clades(trees[-1])) == {group for group in groups if 1 < len(group) < counts[0]}

    def test_a_revbayes_trace(self, shared):
        trees = read_trees(shared / "reference/revbayes/output/run.trees")
        assert [len(tree.taxa) for tree in trees] == [12] * 101


class TestWorkedExamples:
    @pytest.mark.parametrize(
        "text",
        [
            "((a:1,b c:1):1,d:2)",
            '(( a : 1 , "b c":1)95:1,\r\n\td:2):0.5;\r\n\r\n',
            "[a note; with [nested] brackets] ((a:1e0,'b c':1)'x;y':1[98],d:2);",
            "((((a:1,'b c':1):0.5):0.5,(d:1):1):4);",
            NEXUS,
            NEXUS.replace("translate 1 a, 2 'b c', 3 d;", ""),
            NEXUS.replace("'", '"'),
            NEXUS.replace("translate 1 a, 2 'b c', 3 d;", "").replace("'", '"'),
            NEXUS.removesuffix(" end;\n"),
        ],
    )
    def test_forms_of_one_tree(self, tmp_path, text):
        (tmp_path / "tree").write_bytes(text.encode("utf-8-sig"))
        assert format_newick(read_tree(tmp_path / "tree")) == "((a:1,'b c':1):1,d:2);"

    @pytest.mark.parametrize(
        "text",
        [
            " 4  1\n\n((a #1,b) $2,(c,d) '>.06<.08');\n\n// end of file\nNotes; more",
            "1\n((a,b),(c,d));",
            "tread 'trees; from TNT'\n((a b )=95 (c d )=80 )*\n((a b)\n(c d));\nproc-;",
            "xread 1 1 a 0;\ntread ((a,b),(c,d));",
            "Iteration\tpsi\tnote\n0\t[&R]((a[&index=1],b),(c,d));\tx\n9\t((a,b),(c,d))\t1\n",
            "#NEXUS begin taxa; title 'My taxa'; taxlabels a b c d; end; begin taxa; title B; "
            "taxlabels a c b d; end; begin trees; link characters = x taxa = My_taxa; "
            "tree t = ((1,2),(3,4)); end;",
        ],
    )
    def test_other_programs(self, tmp_path, text):
        (tmp_path / "tree").write_text(text)
        assert set(map(format_newick, read_trees(tmp_path / "tree"))) == {"((a,b),(c,d));"}

    def test_an_apostrophe_inside_a_name_is_no_quote(self):
        assert parse_newick("(it's,(b,o'c));").taxa == ("it's", "b", "o'c")

    def test_punctuation_does_not_split_a_declared_taxon(self):
        text = "#NEXUS begin taxa; taxlabels a=b c(x) d; end; begin trees; tree t = ((1,2),3);"
        assert parse_newick(text).taxa == ("a=b", "c(x)", "d")

    def test_lengths_are_kept_only_if_every_branch_has_one(self):
        assert parse_newick("((a:1,b):1,c:2);").lengths is None


class TestErrors:
    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("", "no tree"),
            ("species,length\na,1", "starts with '\\('"),
            ("((a,b),c;", "2 '\\(' but 1"),
            ("(a,b)\n(c,d)", "goes on after"),
            ("(a,b);(a,c);", "found 2"),
            ("(a,b,);", "no name"),
            ("tread (0 (1 2));", "taxname="),
            ("(a,'');", "empty name"),
            ("(a:x,b);", "Invalid edge length"),
            ("(a:0,5,b:0,25);", "decimal comma"),
            ("(a,'b);", "quote"),
            ("(a,\nb[,c);", "line 2"),
            ("((Aus_bus,c),('aus bus',d));", "Aus_bus = aus bus"),
            (NEXUS.replace("3 d", "3 a"), "more than once: a"),
            (NEXUS.replace("1 a,", "1 a"), "TRANSLATE"),
            (NEXUS.replace("translate", "title").replace("'", ""), "4 words, but NTAX is 3"),
            ("(a,b); made by hand", "found 'made by hand'"),
            (NEXUS.replace("3:2", "4:2"), "the number 4"),
            pytest.param(ladder(20_001), "20,000 levels", id="too deep"),
        ],
    )
    def test_the_file_and_the_cause_are_named(self, tmp_path, text, cause):
        (tmp_path / "bad.nwk").write_text(text)
        with pytest.raises(InputError, match=rf"bad\.nwk: .*{cause}"):
            read_tree(tmp_path / "bad.nwk")

    def test_the_faulty_tree_of_a_sample_is_named(self, tmp_path):
        (tmp_path / "sample").write_text("(a,b);\n(a,b);\n(a,")
        with pytest.raises(InputError, match="tree 3"):
            read_trees(tmp_path / "sample")

    def test_a_file_cut_off_anywhere_before_its_tree_ends(self):
        for length in range(NEXUS.rindex(")") + 1):
            with pytest.raises(InputError):
                parse_newick(NEXUS[:length])

    def test_a_missing_file_and_another_encoding(self, tmp_path):
        with pytest.raises(InputError, match="No such file"):
            read_tree(tmp_path / "tree")
        (tmp_path / "tree").write_text("(M\u00fcller,b);", encoding="latin-1")
        assert read_tree(tmp_path / "tree").taxa == ("M\u00fcller", "b")

    @pytest.mark.parametrize("unit", ["(", ")", "[", "(a,", "( "])
    def test_a_flood_of_brackets(self, unit):
        with pytest.raises(InputError, match="20,000 levels"):
            parse_newick(unit * 10**6)
