import json
from random import Random

import numpy as np
import pytest
import safetensors.torch
import torch

from rovebench.data.masks import save_mask
from rovebench.data.preparation.output import Run
from rovebench.data.preparation.segmenting import only_accepted, segment_photos
from rovebench.data.preparation.sources import read_source
from rovebench.methods.segmentation import training as unet_training
from rovebench.methods.segmentation.segmenter import NewUNet, UNetRecipe
from rovebench.methods.segmentation.unet import UNet, save_unet
from tests.data.preparation.trays import compose_trays, overlaps


def test_a_few_masks_teach_it_what_a_plain_background_cannot(cli, shared, tmp_path, files_in):
    leaves = Random(0).sample(sorted((shared / "data/kew_leaves").rglob("*.png")), 36)
    truths = compose_trays(tmp_path / "trays", leaves, cluttered=True)
    crops = tmp_path / "crops"
    cli("data", "crop", tmp_path / "trays", "--out", crops)
    for crop in Random(0).sample(sorted(crops.glob("images/*/*")), 12):
        save_mask(truths.pop(crop.name).mask, crops / "masks" / crop.parent.name / crop.name)

    def segment(out, *flags):
        result = cli("data", "segment", crops, "--out", tmp_path / out, "--json", *flags).json
        return result, np.median(list(overlaps(tmp_path / out / "masks", truths).values()))

    result, overlap = segment("trained", "--train", "--steps", 60, "--image-size", 64)
    assert result["given"] == 12
    assert segment("plain")[1] < 0.9 <= overlap
    segment("again", "--model", result["model"])
    assert files_in(tmp_path / "again") == files_in(tmp_path / "trained")


@pytest.mark.slow
def test_retraining_on_accepted_masks_continues_after_a_break(cli, beetles, tmp_path, monkeypatch):
    monkeypatch.setattr(unet_training, "_CHECKPOINT_EVERY", 2)
    cli("data", "segment", beetles, "--out", first := tmp_path / "first")
    save_unet(UNet(32), start := tmp_path / "start.safetensors")
    accepted = tmp_path / "accepted.csv"
    accepted.write_text("path,accepted\nAus_a/0.png,yes\nAus_a/1.png,no\nAus_b/2.png,x\n")

    def retrain(out):
        flags = ["--train", "--model", start, "--steps", 3, "--accepted", accepted, "--json"]
        return cli("data", "segment", first, "--out", tmp_path / out, *flags)

    def steps_of_a_run(*, stop_at=None):
        steps = []

        def note(doing, done, total):
            if doing == "Training":
                steps.append(done)
                if done == stop_at:
                    raise KeyboardInterrupt

        run = Run(tmp_path / "broken", on_progress=note)
        source = only_accepted(read_source(first, run.out), accepted)
        segment_photos(source, run, NewUNet(source, UNetRecipe(start, steps=3), run))
        return steps

    with pytest.raises(KeyboardInterrupt):
        steps_of_a_run(stop_at=2)
    assert steps_of_a_run() == [3]
    assert retrain("whole").json["given"] == 2
    broken, whole = (tmp_path / out / "preparation/unet.safetensors" for out in ("broken", "whole"))
    assert broken.read_bytes() == whole.read_bytes() != start.read_bytes()

    accepted.write_text("path,accepted\nAus_a/0.png,yes\n")
    assert "training photos and masks was" in retrain("whole").stderr


def test_faults_are_named(cli, beetles, tmp_path):
    for name, header in [
        ("later", {"format_version": 2}),
        ("huge", {"format_version": 1, "image_size": 2**20}),
    ]:
        metadata = {"rovebench_unet": json.dumps(header)}
        safetensors.torch.save_file({"a": torch.zeros(1)}, tmp_path / name, metadata)
    torch.save({}, tmp_path / "pickle")
    for flags, cause in [
        (["--model", tmp_path / "later"], "Upgrade rovebench"),
        (["--model", tmp_path / "huge"], "not a rovebench U-Net"),
        (["--model", tmp_path / "pickle"], "not a rovebench U-Net"),
        (["--model", tmp_path / "none"], "not a rovebench U-Net"),
        (["--train"], "--train needs masks"),
        (["--train", "--image-size", 100], "multiple of 16"),
    ]:
        outcome = cli("data", "segment", beetles, "--out", tmp_path / "out", *flags)
        assert (outcome.code, cause in outcome.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
