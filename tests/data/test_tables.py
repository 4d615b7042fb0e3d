import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench import files
from rovebench.errors import InputError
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


class TestErrors:
    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("", "No row names a column 'species' or 'taxon'"),
            ("name,path\na,b", "the first has 'name', 'path'"),
            ("species,path\nAus bus (L., 1758),a.jpg", "Line 2 has 3 cells"),
            ('species,path\na,a.jpg\n"b,b.jpg\nc,c.jpg', "line 3.*quotes"),
        ],
    )
    def test_the_file_and_the_cause_are_named(self, read, text, cause):
        with pytest.raises(InputError, match=rf"table\.csv: .*{cause}"):
            read(text)

    def test_a_repeated_column(self, read):
        with pytest.raises(InputError, match="several columns named 'species'"):
            read("species,Species\na,b").column("species")

    @pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
    def test_other_encodings(self, read, encoding):
        with pytest.raises(InputError, match="CSV UTF-8"):
            read("species\nM\u00fcller", encoding)

    def test_a_file_past_the_limit(self, read, monkeypatch):
        monkeypatch.setattr(files, "MAX_TEXT_BYTES", 5)
        with pytest.raises(InputError, match="larger than the limit"):
            read("species\na")

    def test_too_many_cells(self, read):
        with pytest.raises(InputError, match="10,000 rows of 10,001 columns"):
            read("species" + ",x" * 10_000 + "\na" * 10_000)
