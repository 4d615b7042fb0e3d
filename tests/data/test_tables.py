import csv
import zipfile

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rovebench import files
from rovebench.data.opening import read_photos
from rovebench.errors import InputError
from rovebench.phylo.io.matrix_files import read_matrix
from rovebench.tables import read_table

cells = st.text('ab ,;"\t\n', min_size=1, max_size=5).map(str.strip).filter(bool)


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table.csv", header_has=["species", "taxon"])

    return read_text


@given(st.lists(st.tuples(cells, cells), max_size=6), st.sampled_from(",;\t"))
def test_round_trip(tmp_path_factory, rows, separator):
    # Such a cell would be rows that quote nothing.
    breaks = 0 if separator == "\t" else 1
    assume(not any(separator in cell and cell.count("\n") > breaks for row in rows for cell in row))
    path = tmp_path_factory.mktemp("table") / "table.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("species", "note"), *rows])
    assert list(read_table(path, header_has=["species"]).rows) == rows


class TestWorkedExamples:
    @pytest.mark.parametrize(
        "text",
        [
            "species,file name\nAus bus,a.jpg\nCus dus,\n",
            "\ufeffSpecies;File_Name\r\nAus bus;a.jpg\r\n;\r\nCus dus\r\n",
            "Species\nMoths, drawer 4\n\nFILE NAME\tSPECIES\na.jpg\tAus bus\n\tCus dus",
            'sep=|\n "species" | "file name" \n "Aus bus" | a.jpg \n Cus dus |',
            ",species,file name,,\n,Aus bus,a.jpg,,\n,species,file name,,\n,Cus dus,,,",
            '"species","file name"\n"1","Aus bus","a.jpg"\n"2","Cus dus",""',
        ],
    )
    def test_forms_of_one_table(self, read, text):
        table = read(text)
        assert table.column("taxon", "species") == ["Aus bus", "Cus dus"]
        assert table.column("file name") == ["a.jpg", ""]
        assert table.column("split") is None

    def test_rows_know_their_lines(self, read):
        assert read('Title\n\nspecies,note\na,"two\nlines"\n\nb,x').lines == (4, 7)

    def test_a_single_column(self, read):
        assert read("species\nAus bus\nCus dus\n").rows == (("Aus bus",), ("Cus dus",))


@pytest.mark.parametrize(
    ("encoding", "place"),
    [
        *(
            ("cp1252", place)
            for place in ["Forêt de Bélesta", "São Paulo", "Peña Blanca", "Müller"]
        ),
        ("cp1252", "Århus, Jægerspris Skov, Møn"),
        ("cp1250", "Białowieża, Łódź"),
        ("cp1251", "Московская область"),
        ("cp932", "北海道 札幌市"),
        ("gb18030", "云南省西双版纳"),
        ("mac-roman", "Forêt de Bélesta"),
        *((form, "Müller \u2642") for form in ["utf-8", "utf-16", "utf-16-le", "utf-16-be"]),
    ],
)
def test_encodings(read, encoding, place):
    text = "species\tplace\r\n" + "".join(f"Aus albus {n}\t{place}\r\n" for n in range(8))
    assert read(text, encoding).column("place") == [place] * 8


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(text):
    assert files.decoded(f"species,{text}".encode(), "it") == f"species,{text}"


class TestQuotes:
    @given(st.lists(st.tuples(*[st.text('a" ', max_size=4)] * 2), min_size=1, max_size=6))
    def test_no_row_is_lost_between_tabs(self, tmp_path_factory, notes):
        path = tmp_path_factory.mktemp("table") / "table.tsv"
        rows = (f"{one}\ts{at}\t{other}" for at, (one, other) in enumerate(notes))
        path.write_text("\n".join(["place\tspecies\tnote", *rows]))
        names = read_table(path, header_has=["species"]).column("species")
        assert names == [f"s{at}" for at in range(len(notes))]

    @pytest.mark.parametrize("separator", ",\t")
    def test_a_quotation_that_starts_a_cell(self, read, separator):
        table = read('species,place\na,"Long Meadow" north'.replace(",", separator))
        assert table.rows == (("a", '"Long Meadow" north'),)

    def test_rows_that_quotes_join_are_named(self, read, caplog):
        assert len(read('species;place\na;"Old mill\nb;pond\nc;gap of 3"\nd;heath').rows) == 4
        assert len(read('species,place\na,"Old mill\nKent, UK"\nd,heath').rows) == 2
        assert "join lines 2 to 3" in caplog.text


class TestWorkbooks:
    @staticmethod
    def written(path, **sheets):
        """Write the least that makes an .xlsx. A sheet is its rows, then any further XML."""

        def cell(value):
            text = f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            return text if isinstance(value, str) else f"<c><v>{value}</v></c>"

        with zipfile.ZipFile(path, "w") as book:
            listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
            links = "".join(
                f'<Relationship Id="{name}" Type="/worksheet" Target="worksheets/{name}.xml"/>'
                for name in sheets
            )
            book.writestr(
                "_rels/.rels",
                '<Relationships><Relationship Type="http://schemas.openxmlformats.org/office'
                'Document/2006/relationships/officeDocument" Target="xl/workbook.xml"/>'
                "</Relationships>",
            )
            book.writestr("xl/workbook.xml", f"<workbook><sheets>{listed}</sheets></workbook>")
            book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
            for name, (*rows, more) in sheets.items():
                data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
                sheet = f"<worksheet><sheetData>{data}</sheetData>{more}</worksheet>"
                book.writestr(f"xl/worksheets/{name}.xml", sheet)
        return path

    def test_the_sheet_with_the_header_numbers_and_merged_cells(self, tmp_path, caplog):
        merged = '<mergeCells><mergeCell ref="A3:A4"/></mergeCells>'
        rows = [["Drawer 4"], ["Species", "No"], ["Aus a", 12], ["", 0.125], merged]
        path = self.written(tmp_path / "a.xlsx", Notes=[["Read me"], ""], Data=rows)
        table = read_table(path, header_has=["species"])
        assert (table.rows, table.lines) == ((("Aus a", "12"), ("Aus a", "0.125")), (3, 4))
        assert "the sheet 'Data' is read, and not 'Notes'" in caplog.text

    def test_a_sheet_that_explains_the_columns_is_passed_over(self, tmp_path):
        notes = [["file", "the photo"], ["species", "its name"], ""]
        rows = [["file", "species"], ["1.png", "Aus a"], ""]
        path = self.written(tmp_path / "a.xlsx", Notes=notes, Data=rows)
        assert read_table(path, header_has=["file", "species"]).rows == (("1.png", "Aus a"),)

    def test_a_matrix(self, tmp_path):
        rows = [["species", "x", "y"], ["a", 1.234, 2], ["b", "", 1e-7], ""]
        matrix = read_matrix(self.written(tmp_path / "a.xlsx", Data=rows))
        assert_array_equal(matrix.values, [[1.234, 2], [float("nan"), 1e-7]])

    def test_a_taxonomy_beside_photos(self, clean):
        self.written(clean / "taxonomy.xlsx", Data=[["species", "genus"], ["Aus a", "Zus"], ""])
        assert read_photos(clean).genera["Aus_a"] == "Zus"

    def test_a_damaged_one(self, tmp_path):
        (tmp_path / "a.xlsx").write_text("species,x")
        with pytest.raises(InputError, match=r"a\.xlsx cannot be read as a spreadsheet"):
            read_table(tmp_path / "a.xlsx", header_has=["species"])


class TestErrors:
    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("", "No row names a column 'species' or 'taxon'"),
            ("name,path\na,b", "the first has 'name', 'path'"),
            ("species,path\nAus bus (L., 1758),a.jpg", "Line 2 has 3 cells"),
            ('species,path\na,a.jpg\n"b,b.jpg\nc', "line 3.*quotes"),
        ],
    )
    def test_the_file_and_the_cause_are_named(self, read, text, cause):
        with pytest.raises(InputError, match=rf"table\.csv: .*{cause}"):
            read(text)

    def test_a_repeated_column(self, read):
        with pytest.raises(InputError, match="several columns named 'species'"):
            read("species,Species\na,b").column("species")

    def test_bytes_that_are_no_text(self, read):
        with pytest.raises(InputError, match="is not text"):
            read("".join(map(chr, range(256))), "latin-1")

    @pytest.mark.parametrize("cell", ["1,", "a", ",", '"', "1.5\t", "x "])
    def test_a_line_of_10_mb(self, read, cell):
        with pytest.raises(InputError, match=r"Line 2 has .* too long"):
            read("species,x\n" + cell * (10**7 // len(cell)) + "\na,1")

    def test_a_file_past_the_limit(self, read, monkeypatch):
        monkeypatch.setattr(files, "MAX_TEXT_BYTES", 5)
        with pytest.raises(InputError, match="larger than the limit"):
            read("species\na")

    def test_too_many_cells(self, read):
        with pytest.raises(InputError, match="10,000 rows of 10,001 columns"):
            read("species" + ",x" * 10_000 + "\na" * 10_000)
