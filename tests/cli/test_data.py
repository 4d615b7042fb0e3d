import os

import pytest


@pytest.fixture
def beetles(cli, tmp_path):
    flags = ["--species", 12, "--photos-per-species", 2, "--image-size", 32, "--json"]
    assert cli("data", "simulate", "--out", tmp_path, *flags).json["images"] == 24
    return tmp_path


def test_a_sound_dataset(cli, beetles):
    outcome = cli("data", "check", beetles, "--json")
    result = outcome.json
    assert (outcome.code, result["images"], result["species"], result["problems"]) == (
        0,
        24,
        12,
        [],
    )
    assert sum(map(len, result["splits"].values())) == 12
    assert "No problems found." in cli("data", "check", beetles).stdout


def test_errors_and_warnings_come_together(cli, beetles):
    folder = min((beetles / "images").iterdir())
    (folder / "broken.jpg").touch()
    folder.rename(f"{folder}x")
    outcome = cli("data", "check", beetles, "--json")
    assert (outcome.code, outcome.json["usable"]) == (2, False)
    assert "broken.jpg" in outcome.json["problems"][0]
    assert f"did you mean {folder.name}" in outcome.json["problems"][1]
    assert "broken.jpg" in outcome.stderr
    assert cli("data", "check", beetles, "--skip-unreadable").code == 0


def test_too_few_species_to_train_on_are_still_usable(cli, beetles):
    (beetles / "phylogeny.nwk").unlink()
    for folder in sorted((beetles / "images").iterdir())[:6]:
        folder.rename(folder.with_name(f".{folder.name}"))
    outcome = cli("data", "check", beetles, "--json")
    assert (outcome.code, outcome.json["splits"]) == (0, None)
    assert "cannot be used for training" in outcome.json["problems"][0]


def test_a_file_name_that_is_not_unicode(cli, beetles):
    (beetles / "images" / os.fsdecode(b"caf\xe9")).mkdir()
    assert "images/caf" in cli("data", "check", beetles).stdout


def test_a_missing_folder_still_gives_json(cli, tmp_path):
    outcome = cli("data", "check", tmp_path / "none", "--json")
    assert (outcome.code, outcome.json["images"]) == (2, 0)
    assert "does not exist" in outcome.json["problems"][0]
