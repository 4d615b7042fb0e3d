import pytest
from filelock import FileLock

from rovebench.data.preparation import output
from rovebench.data.preparation.segmenting import PlainMethod, segment_photos
from rovebench.data.preparation.sources import read_source


def test_an_interrupted_run_continues(cli, segment, beetles, tmp_path, files_in):
    def stop(doing, done, total):
        if done == 3:
            raise KeyboardInterrupt

    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        segment_photos(read_source(beetles, out), output.Run(out, on_progress=stop), PlainMethod())
    # As a kill would leave it: one job noted but not written, and one half noted.
    (out / "masks/Aus_a/0.png").unlink()
    with (out / "preparation/journal.jsonl").open("a") as journal:
        journal.write('{"stamp": "12')
    assert "is unfinished" in cli("data", "orient", out, "--out", tmp_path / "next").stderr

    assert segment().json["reused"] in (2, 3)
    assert segment().json["reused"] == 4
    segment(out="unbroken")
    assert files_in(out) == files_in(tmp_path / "unbroken")


def test_changed_photos_are_done_again(segment, beetles, tmp_path, draw_beetle, files_in):
    segment()
    draw_beetle(beetles / "Aus_a/0.png", 77)
    (beetles / "Aus_b/2.png").rename(beetles / "Aus_a/2.png")
    assert segment().json["reused"] == 2
    segment(out="fresh")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "fresh")


def test_a_corrected_mask_is_never_lost(segment, beetles, tmp_path, draw_beetle):
    segment()
    mask = tmp_path / "out/masks/Aus_a/0.png"
    mask.write_bytes(corrected := mask.with_name("1.png").read_bytes())
    (tmp_path / "out/Aus_a/0.png").unlink()
    assert segment().code == 0
    draw_beetle(beetles / "Aus_a/0.png", 77)
    assert "were edited" in segment().stderr
    assert mask.read_bytes() == corrected


def test_settings_steps_and_inputs_are_never_mixed(cli, segment, beetles, tmp_path, files_in):
    segment()
    before = files_in(out := tmp_path / "out")
    for outcome, cause in [
        (
            segment("--background", "white"),
            "--background was not given, and is now [255, 255, 255]",
        ),
        (cli("data", "orient", beetles, "--out", out), "command was segment"),
        (cli("data", "segment", beetles / "Aus_a", "--out", out), "input was ../beetles"),
    ]:
        assert outcome.code == 2
        assert cause in outcome.stderr
    assert files_in(out) == before


@pytest.mark.parametrize("out", [".", "beetles", "beetles/out", "link/out", "other", "other/notes"])
def test_originals_and_other_files_are_never_written_to(segment, beetles, tmp_path, files_in, out):
    (tmp_path / "link").symlink_to(beetles)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/notes").write_text("mine")
    before = sorted(tmp_path.rglob("*")), files_in(tmp_path)
    outcome = segment(out=out)
    assert (outcome.code, "--out" in outcome.stderr) == (2, True)
    assert (sorted(tmp_path.rglob("*")), files_in(tmp_path)) == before


def test_one_run_at_a_time_and_no_later_format(segment, tmp_path):
    segment()
    with FileLock(tmp_path / "out/.lock"):
        assert "Another run" in segment().stderr
    (tmp_path / "out/preparation/record.json").write_text('{"format_version": 2}')
    assert "Upgrade rovebench" in segment().stderr


def test_unreadable_photos_are_named_together(segment, beetles):
    for name in ("bad.jpg", "worse.png"):
        (beetles / "Aus_a" / name).write_text("no picture")
    outcome = segment()
    assert (outcome.code, "bad.jpg" in outcome.stderr, "worse.png" in outcome.stderr) == (
        2,
        True,
        True,
    )
    result = segment("--skip-unreadable").json
    assert (result["images"], result["reused"], len(result["skipped"])) == (4, 4, 2)


def test_no_input_may_lie_in_the_output(cli, segment, beetles, tmp_path, files_in):
    segment()
    before = files_in(out := tmp_path / "out")
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/Aus_a").symlink_to(out / "masks/Aus_a")
    for outcome in [
        segment("--masks", out / "masks"),
        segment("--masks", tmp_path / "linked"),
        segment("--accepted", out / "preparation/review.csv"),
        segment("--model", out / "preparation/unet.safetensors"),
        cli("data", "orient", beetles, "--out", out, "--rotations", out / "turns.csv"),
    ]:
        assert (outcome.code, "inputs are never changed" in outcome.stderr) == (2, True)
    assert files_in(out) == before


@pytest.mark.parametrize("step", ["segment", "orient"])
def test_a_manifest_lists_only_what_was_written(cli, beetles, tmp_path, rows_of, draw_beetle, step):
    def listed():
        cli("data", step, beetles, "--out", tmp_path / "out", "--skip-unreadable")
        return [row["path"] for row in rows_of(tmp_path / "out/manifest.csv")]

    (beetles / "manifest.csv").write_text("path,species\nAus_a/0.png,Aus a\nbad.png,Aus a\n")
    (beetles / "bad.png").write_text("no picture")
    assert listed() == listed() == ["./Aus_a/0.png"]
    draw_beetle(beetles / "bad.png")
    assert listed() == ["./Aus_a/0.png", "./bad.png"]


def test_altering_a_published_dataset_is_said_aloud(segment, beetles):
    (beetles / "dataset.yaml").write_text("published: cars196")
    assert "altered" not in segment().stderr
    assert "photos are altered" in segment("--background", "white", out="white").stderr
