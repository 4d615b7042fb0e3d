"""What holds for every command: flags, control characters, a folder in use, a full disk."""

import io
import logging
import re
import resource
import subprocess
import sys

import pytest
import typer
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from rich.table import Table
from rich.text import Text
from typer.core import TyperGroup, TyperOption

from rovebench.cli.app import app
from rovebench.cli.output import TextConsole, print_log, print_text
from rovebench.data.simulation import evolution
from rovebench.errors import InputError

TRAITS = "species,x,y\na,0,0.1\nb,0.1,0\nc,5,5.1\nd,5.1,5\n"
SIMULATE = ("data", "simulate", "--species", 12, "--photos-per-species", 2, "--image-size", 32)
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def flags_of(command, words=()):
    if isinstance(command, TyperGroup):
        for name, inner in command.commands.items():
            yield from flags_of(inner, (*words, name))
    yield from ((words, flag) for flag in command.params if isinstance(flag, TyperOption))


@pytest.fixture
def traits(tmp_path):
    (tmp_path / "traits.csv").write_text(TRAITS)
    return tmp_path / "traits.csv"


class TestRepeatedFlags:
    def test_no_flag_of_any_command_drops_a_value(self):
        program, tried = typer.main.get_command(app), set()
        for words, flag in flags_of(program):
            if flag.multiple or (flag.is_flag and not flag.secondary_opts):
                continue
            name = flag.opts[0]
            twice = [name, *flag.secondary_opts] if flag.is_flag else [name, "0", f"{name}=1"]
            with pytest.raises(InputError, match=name):
                program.main([*words, *twice, "--help"], standalone_mode=False)
            tried.add((*words, name))
        assert {("run", "--pretrained"), ("data", "check", "--split-seed")} <= tried
        assert any(words[:2] == ("leaderboard", "token") for words in tried)

    def test_the_values_are_named_under_either_spelling(self, cli):
        result = cli("job", "list", "-n", "a", "--namespace", "b", "--help")
        assert (result.code, result.stdout) == (2, "")
        assert "--namespace takes one value, but is given 'a', 'b'" in result.stderr

    def test_one_value_twice_and_flags_that_gather_pass(self, cli, traits, tmp_path):
        flags = ["--engine", "nj", "--engine=nj", "--outgroup", "a", "--outgroup", "b"]
        result = cli("tree", traits, "--out", tmp_path / "out", *flags, "--json", "--json")
        assert result.json["outgroup"] == ["a", "b"]


class TestControlCharacters:
    @given(st.text(st.characters(max_codepoint=0xA5), max_size=20))
    def test_none_passes_a_console(self, name):
        console = TextConsole(file=io.StringIO(), force_terminal=True, color_system=None)
        table = Table(name, title=name)
        table.add_row(Text(name))
        console.print(name, Text(name), table, Exception(name))
        assert not CONTROL.search(console.file.getvalue())

    def test_the_consoles_own_colours_pass_and_columns_align(self):
        console = TextConsole(file=io.StringIO(), force_terminal=True, _environ={})
        console.print("a\x1b[2Jb", style="red")
        assert console.file.getvalue() == "\x1b[31ma\\x1b[2Jb\x1b[0m\n"
        console, table = TextConsole(file=io.StringIO()), Table("name")
        table.add_row("a\x1b[2Jb")
        console.print(table)
        assert len(set(map(len, console.file.getvalue().splitlines()))) == 1
        assert " a\\x1b[2Jb " in console.file.getvalue()

    def test_plain_text_keeps_tabs_and_line_ends(self, capsys):
        print_text("a\tb\r\nc\rd\x9b\udcff")
        print_log("\x1b[1;32mready\x1b[0m \x1b]0;title\x07")
        assert capsys.readouterr().out == "a\tb\r\nc\\rd\\x9b\\udcff\nready \\x1b]0;title\\x07"

    def test_in_results_errors_and_warnings(self, cli, traits, tmp_path, capsys):
        written = cli("tree", traits, "--out", tmp_path / "a\x1b[2J", "--engine", "nj")
        assert "a\\x1b[2J" in written.stdout
        assert "b\\x1b[2J does not exist" in cli("tree", "b\x1b[2J", "--out", tmp_path).stderr
        assert not CONTROL.search(cli("tree", traits, "--seed", "\x1b[2J", "-\x1b[2J").stderr)
        logging.getLogger("rovebench.anything").warning("%s", "c\x1b[2J")
        assert capsys.readouterr().err == "Warning: c\\x1b[2J\n"


@pytest.mark.parametrize(
    "command",
    [
        SIMULATE,
        ("data", "stats", "PHOTOS"),
        ("data", "segment", "PHOTOS"),
        ("data", "orient", "PHOTOS"),
        ("demo",),
        ("tree", "PHOTOS"),
    ],
    ids=lambda words: " ".join(words[:2]),
)
def test_a_folder_in_use_is_refused_and_left_alone(cli, tiny_photos, tmp_path, command):
    words = [tiny_photos if word == "PHOTOS" else word for word in command]
    with FileLock(tmp_path / ".lock"):
        result = cli(*words, "--out", tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]
    assert (result.code, f"Another run is writing to {tmp_path}" in result.stderr) == (2, True)


def test_a_photo_saved_during_a_simulation_is_kept(cli, tmp_path, monkeypatch):
    def saving_first(*arguments, draw=evolution.draw_beetle):
        (tmp_path / "images/mine.jpg").write_text("mine")
        return draw(*arguments)

    assert cli(*SIMULATE, "--out", tmp_path).code == 0
    monkeypatch.setattr(evolution, "draw_beetle", saving_first)
    assert "images/mine.jpg" in cli(*SIMULATE, "--out", tmp_path).stderr
    assert (tmp_path / "images/mine.jpg").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "named"),
    [
        (SIMULATE, "out"),
        (("data", "stats", "PHOTOS"), r"out/\w+\.png"),
        (("data", "orient", "PHOTOS"), r"out/\w[\w/.]+"),
        (("tree", "TRAITS", "--engine", "nj"), r"out(/\w+\.\w+)?"),
    ],
    ids=["simulate", "stats", "orient", "tree"],
)
def test_a_write_that_finds_no_room_names_its_place(tiny_photos, traits, tmp_path, command, named):
    """A limit on the size of files makes a write fail as a full disk does: with no file's name."""
    words = [str({"PHOTOS": tiny_photos, "TRAITS": traits}.get(word, word)) for word in command]
    done = subprocess.run(
        [sys.executable, "-B", "-m", "rovebench", *words, "--out", "out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400)),
    )
    assert done.returncode == 2, done.stderr
    assert re.search(f"Error: Cannot write {named}: File too large", done.stderr), done.stderr
    assert not list(tmp_path.rglob(".*"))
