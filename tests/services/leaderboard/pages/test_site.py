import re

import pytest

from rovebench.errors import InputError, RovebenchError
from rovebench_leaderboard.pages.site import write_site
from tests.services.leaderboard.pages.examples import BENCHMARK, ExampleBoard, entry


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_link_leads_to_a_file_and_every_page_is_linked(tmp_path):
    board = ExampleBoard()
    board.entries[4:4] = [entry(n, f"m{n}", 0.8, 0.5, rank=n) for n in range(8, 14)]
    write_site(board, tmp_path)
    targets = {
        (page.parent / link).resolve()
        for page in tmp_path.rglob("*.html")
        for link in re.findall(r'href="(?!https?:|data:)([^"]*)"', page.read_text())
    }
    assert targets == set(contents(tmp_path)) - {tmp_path / "rovebench-site.json"}
    pairs = {folder.name for folder in (tmp_path / "compare").iterdir()}
    assert {"2-11", "3-13", "12-13", "13-1"} <= pairs  # among the best; leader; neighbour; control
    assert "2-13" not in pairs


def test_a_second_export_drops_withdrawn_entries_and_keeps_other_files(tmp_path):
    board = ExampleBoard()
    (tmp_path / "CNAME").write_text("example.org")
    write_site(board, tmp_path)
    del board.entries[2]
    write_site(board, tmp_path)
    assert not any(b"Triplet" in content for content in contents(tmp_path).values())
    assert (tmp_path / "entries/3/index.html").exists()
    assert (tmp_path / "CNAME").read_text() == "example.org"


def test_a_failure_midway_leaves_the_earlier_site(tmp_path):
    board = ExampleBoard()
    write_site(board, tmp_path)
    before = contents(tmp_path)

    def lost(first, second):
        raise RovebenchError("down")

    del board.entries[2]
    board.compare = lost
    with pytest.raises(RovebenchError, match="down"):
        write_site(board, tmp_path)
    assert contents(tmp_path) == before


def test_another_site_is_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match=r"has index\.html"):
        write_site(ExampleBoard(), tmp_path)
    assert contents(tmp_path) == {tmp_path / "index.html": b"mine"}


def test_a_servers_odd_values_reach_neither_a_path_nor_a_link(tmp_path):
    board = ExampleBoard()
    board.entries[0] = entry(3, "proxynca", 0.4, 0.7, rank=1, code_url="javascript:void(0)")
    write_site(board, tmp_path / "site")
    assert "javascript:" not in (tmp_path / "site/entries/3/index.html").read_text()

    benchmark = BENCHMARK.model_copy(update={"name": "../../beside"})
    ranking = board.ranking("beetles").model_copy(update={"benchmark": benchmark})
    board.ranking = lambda name: ranking
    with pytest.raises(RovebenchError, match="cannot name a folder"):
        write_site(board, tmp_path / "site")


def test_an_empty_leaderboard_says_so(tmp_path):
    board = ExampleBoard()
    board.benchmarks = list
    write_site(board, tmp_path)
    assert "There is no benchmark yet" in (tmp_path / "index.html").read_text()
