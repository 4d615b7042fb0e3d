import dendropy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from rovebench.errors import InputError
from rovebench.phylo.io.matrix_files import read_matrix, write_matrix
from rovebench.phylo.io.tree_files import format_newick, format_nexus, read_tree
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree

TAXA = ("Aus_bus", "c", "d")
VALUES = np.array([[1.5, -2], [np.nan, 1250.25], [0, 0.003]])
NEXUS = """#NEXUS
begin data; dimensions ntax=3 nchar=2; format datatype=continuous missing=?;
matrix
Aus_bus 1.5 -2
c ? 1250.25
d 0 3e-3
; end;"""


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "traits.txt").write_bytes(text.encode())
        return read_matrix(tmp_path / "traits.txt")

    return read_text


class TestRoundTrips:
    @given(values=arrays(float, (5, 3), elements=st.floats(allow_infinity=False)))
    def test_names_and_values_are_exact(self, tmp_path_factory, values):
        values[0, 0] = 1
        taxa = ("Aus bus", "O'Brien [1]; x", "=1+1", "17", 'say "a,b"')
        path = tmp_path_factory.mktemp("matrix") / "traits.nex"
        write_matrix(TraitMatrix(taxa, values), path)
        again = read_matrix(path, missing="?")
        assert again.taxa == taxa
        assert_array_equal(again.values, values)

    @given(st.text("ab \r\n\t\0\x1b\x85\u2028\udce9'", min_size=1))
    def test_control_characters_in_a_name(self, tmp_path_factory, middle):
        folder = tmp_path_factory.mktemp("matrix")
        taxa = (f"x{middle}y", "c", "d")
        write_matrix(TraitMatrix(taxa, VALUES), folder / "m.nex")
        matrix = read_matrix(folder / "m.nex")
        assert_array_equal(matrix.values, VALUES)
        assert matrix.taxa[0].isprintable()
        for form in (format_newick, lambda tree: format_nexus([tree])):
            (folder / "t").write_text(form(Tree(taxa, np.array([3, 3, 3, -1]))), encoding="utf-8")
            assert read_tree(folder / "t").taxa == matrix.taxa

    def test_dendropy_reads_our_nexus(self, tmp_path):
        values = np.nan_to_num(VALUES)
        write_matrix(TraitMatrix(("Aus bus", "it's", "d"), values), tmp_path / "m.nex")
        theirs = dendropy.ContinuousCharacterMatrix.get(path=tmp_path / "m.nex", schema="nexus")
        assert [theirs[name].values() for name in ("Aus bus", "it's", "d")] == values.tolist()

    def test_tnt_gets_plain_names_and_values_from_0_to_65(self, tmp_path):
        write_matrix(TraitMatrix(("Aus b\u00fcs", "Aus;bus", "7"), VALUES), tmp_path / "m.tnt")
        lines = (tmp_path / "m.tnt").read_text().splitlines()
        assert lines[lines.index("xread") + 1 : lines.index(";")] == [
            *("'Each trait minus its least value, times 1e-2'", "2 3", "&[cont]"),
            *("Aus_bus 0.015 0.000", "Aus_bus_2 ? 12.523", "taxon_7 0.000 0.020"),
        ]


class TestRealFiles:
    @pytest.mark.parametrize(
        ("name", "shape", "missing", "first"),
        [
            ("lizards.csv", (100, 4), 0, 4.039125443),
            ("primates_missing.nex", (23, 11), 28, 3.95),
            ("simulated_relaxed.phy", (15, 15), 0, -231.6391),
            ("stegosaurs_missing.csv", (23, 24), 318, np.nan),
        ],
    )
    def test_counts(self, shared, name, shape, missing, first):
        values = read_matrix(shared / "formats/matrices" / name).values
        assert (values.shape, np.isnan(values).sum()) == (shape, missing)
        assert_array_equal(values[0, 0], first)

    @pytest.mark.parametrize(
        ("name", "twin", "shape"),
        [
            ("mesquite_ants_continuous.nex", "mesquite_ants_continuous.nex", (18, 32)),
            ("simulated_interleaved.nex", "simulated_interleaved.nex", (15, 15)),
            ("simulated_relaxed.phy", "simulated_interleaved.nex", (15, 15)),
        ],
    )
    def test_values_agree_with_dendropy(self, shared, name, twin, shape):
        folder = shared / "formats/matrices"
        ours = read_matrix(folder / name)
        theirs = dendropy.ContinuousCharacterMatrix.get(path=folder / twin, schema="nexus")
        assert ours.values.shape == shape
        assert ours.values.tolist() == [theirs[taxon].values() for taxon in ours.taxa]

    def test_tnt_and_discrete_matrices_are_refused(self, shared):
        with pytest.raises(InputError, match="TNT matrices are not read"):
            read_matrix(shared / "formats/matrices/conifers_mixed.tnt")
        with pytest.raises(InputError, match="only standard data"):
            read_matrix(shared / "formats/trees/mesquite_ants.nex")


class TestWorkedExamples:
    @pytest.mark.parametrize(
        "text",
        [
            "taxon,x,y\nAus_bus,1.5,-2\nc,NA,1250.25\nd,0,0.003\n",
            "\ufeffid\tx\ty\r\nAus_bus\t1.5\t\u22122\r\nc\t\t1250.25\r\n\r\nd\t0\t3E-3\r\n",
            "Wings, 2024;;\n;;\nArt;x;y\nAus_bus;1,5;-2\nc;?;1.250,25\nd;0;0,003\n;;\n",
            "sep=;\nTitle\nSpecies;2001;2002;\nAus_bus;1,5;-2;\nc;-;1 250,25;\nd;0;0,003;\n",
            'x,y,Species\n"1,5",-2,Aus_bus\n#N/A,"1250,25",c\n0,"0,003",d',
            '"","tip","x","y"\n"1","Aus_bus",1.5,-2\n"2","c",NA,1250.25\n"3","d",0,0.003',
            '"x" "y"\n"Aus_bus" 1.5 -2\n"c" NA 1250.25\n"d" 0 0.003',
            ",0,1\nAus_bus,1.5,-2\nc,,1250.25\nd,0,0.003",
            'Aus_bus,1.5,-2\nc,nan,"1,250.25"\nd,0,0.003',
            "Wings, 2024\ntaxon,x,y\nAus_bus,1.5,-2\nc,NA,1250.25\nd,0,0.003\nSource: Hunt, 2022",
            "Wings, left, in mm, by me\ntaxon,x,y\nAus_bus,1.5,-2\nc,NA,1250.25\nd,0,0.003",
            "Genus,400,500\nAus_bus,1.5,-2\nc,NA,1250.25\nd,0,0.003",
            "Unnamed: 0,taxon,x,y\n0,Aus_bus,1.5,-2\n1,c,,1250.25\n2,d,0,0.003",
            NEXUS,
            NEXUS.replace("Aus_bus", '"Aus_bus"'),
            NEXUS.replace("c ? ", "'c' [a note] -999\n").replace("=?", "=-999"),
            "#nexus\nbegin data; dimensions nchar=2; format interleave datatype=Continuous;\n"
            "matrix\nAus_bus 1.5\nc ?\nd 0\n\nd .003\nAus_bus -2\nc 1250.25;\nend;",
            " 3 2\nAus_bus 1.5\n-2\nc ? 1250.25\nd 0 0.003\n",
            "3 2\nAus_bus 1.5\nc ?\nd 0\n\n-2\n1250.25\n0.003\n",
        ],
    )
    def test_forms_of_one_matrix(self, read, text):
        matrix = read(text)
        assert matrix.taxa == TAXA
        assert_array_equal(matrix.values, VALUES)

    @pytest.mark.parametrize(
        ("text", "taxa", "warning"),
        [
            ("taxon,x\na,1\nb,2\nFrom a drawer\n", ("a", "b"), "line 4 (From a drawer)"),
            ("taxon,x\na,1\nb,2\nSource: Hunt, 2022", ("a", "b"), "line 4 (Source: Hunt)"),
            ("Year,2024\ntaxon,x\na,1\nb,2", ("a", "b"), "has numbers: line 1"),
            ("Art,2001,2002\na,1,2", ("Art", "a"), "line 1 (Art) is read as a taxon"),
            ("No,taxon\n1,a\n2,b\n3,c\n4,d", tuple("abcd"), "'No' only counts the rows"),
            ("taxon,x,family\na,1,F\nb,2,G", ("a", "b"), "not used as traits: 'family'"),
            ("taxon,x,rank\na,1,species\nb,2,genus", ("a", "b"), "as traits: 'rank'"),
            ("genus,species,x,sex\nAus,a,1,m\nBus,a,2,f", ("Aus a", "Bus a"), "traits: 'sex'."),
            ("taxon,subspecies,x,sex\nA a,b,1,m\nA a,,2,f", ("A a b", "A a"), "traits: 'sex'."),
            ("taxon,x\na,1\nb,999\nc,3", tuple("abc"), "b has 999, which looks like a mark"),
        ],
    )
    def test_a_guess_is_said_aloud(self, read, caplog, text, taxa, warning):
        assert read(text).taxa == taxa
        assert warning in caplog.text

    def test_real_values_near_a_code_are_kept(self, read, caplog):
        matrix = read("taxon,longitude,log\na,-99,-1\nb,-80.5,0.3\nc,-101,0.5")
        assert (matrix.values[0].tolist(), caplog.text) == ([-99, -1], "")

    @pytest.mark.slow
    def test_a_wide_matrix(self, read):
        values = np.random.default_rng(0).normal(size=(3, 60_000))
        rows = [
            ",".join([name, *map(repr, row)])
            for name, row in zip(TAXA, values.tolist(), strict=True)
        ]
        assert min(map(len, rows)) > 10**6
        header = "taxon," + ",".join(f"V{column}" for column in range(60_000))
        assert_array_equal(read("\n".join([header, *rows])).values, values)

    def test_names_of_several_lines_fossils_and_numbers(self, read, caplog):
        assert read('taxon,x\n"Aus\nbus",1\n\u2020 Cus,2').taxa == ("Aus bus", "\u2020 Cus")
        assert read("ID,x\n12,1\n15,2").taxa == ("12", "15")
        assert not caplog.text


class TestErrors:
    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("", "No row holds"),
            ("taxon,x\na,NA\nb,NA", "no values"),
            ("taxon,x,y\na,1,2 mm\nb,2,3 mm", "Line 2, column 'y' has '2 mm'"),
            ("taxon,family\na,F\nb,?", "No column holds numbers"),
            ("taxon,x\na,1\nb,-999.0", "b has -999, .* --missing=-999"),
            (NEXUS.replace("c ?", "c -9999"), "c has -9999"),
            ("taxon,x\n,mm\na,1", "Line 2, column 'x' has 'mm'"),
            ("taxon,x\na,1\nb,1e999", "'1e999'"),
            ("taxon,x\na,1\nb,2.5-2.7", "'2.5-2.7'"),
            ("taxon,x\na,1\n,2", "Line 3 has values but no taxon"),
            ("taxon,x\na,1\nA,2", "more than once: a = A"),
            ("taxon,x\na,1\nb,2\nTotal,3", "Line 4 .* summary"),
            ("taxon,x\na,1\nb,2\nMedian (n = 2),1.5", "Line 4 .* summary"),
            ("taxon,x\nNote: seen in May, 2024", "only notes"),
            ("legs,width\n6,2.5\n8,4.5", "No column holds the names"),
            ("Art,400,410,420\na,5,6,7", "header or a taxon"),
            ("taxon,x\na,1,5\nb,2,5", "Line 2 has 3 cells"),
            ("taxon;x\na;1,5\nb;2.5", "one decimal mark"),
            ("taxon\tx\na\t1,234\nb\t12", "decimals or thousands"),
            ("x,y\n1.5,2\n2.5,3", "No column holds the names"),
            ("id,0,1,2\na,5,6,7", "header or a taxon"),
            (NEXUS.replace("ntax=3", "ntax=4"), "3 rows, but the file declares 4"),
            (NEXUS.replace("c ? ", "c "), "c has 1 values"),
            (NEXUS.replace("-2", "-2 7"), "Aus_bus has 3 values"),
            (NEXUS.replace("1.5", "1,500"), "'1,500'"),
            (NEXUS.replace("missing=?", "transpose"), "TRANSPOSE"),
            (NEXUS.replace("missing=?", "items=(min max)"), "ITEMS"),
            (NEXUS.replace("continuous", "DNA"), "only dna"),
            (NEXUS + NEXUS.removeprefix("#NEXUS"), "2 continuous matrices"),
            ("2 4\na MKLV\nb MKLA\n", "'MKLV'"),
            ("xread 1 2\na 0\nb 1;", "TNT"),
        ],
    )
    def test_the_file_and_the_cause_are_named(self, read, text, cause):
        with pytest.raises(InputError, match=rf"traits\.txt: .*{cause}"):
            read(text)

    def test_a_nexus_file_cut_off_anywhere_in_its_matrix(self, read):
        for length in range(NEXUS.index("\n; end")):
            with pytest.raises(InputError):
                read(NEXUS[:length])

    def test_an_unknown_suffix_writes_nothing(self, tmp_path):
        with pytest.raises(InputError, match=r"\.nex or \.tnt"):
            write_matrix(TraitMatrix(TAXA, VALUES), tmp_path / "m.xlsx")
        assert not list(tmp_path.iterdir())
