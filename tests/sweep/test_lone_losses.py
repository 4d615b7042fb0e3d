"""A loss's arguments and miner outside a sweep: in a check, in `embed` and in a rerun."""

import pytest

import rovebench
from rovebench.data.opening import read_dataset
from rovebench.errors import InputError
from rovebench.protocols import STANDARD_1
from rovebench.workflows.method_check import check_loss
from rovebench.workflows.rerun.entry import Claim, OperatorFlags, own_command
from rovebench.workflows.rerun.running import Benchmark


def test_a_check_takes_the_arguments():
    _, findings = check_loss("lifted", ["margin=-99", "length_penalty=0", "miner=BatchHard"])
    found = {finding.check: finding for finding in findings}
    assert found["finite gradients"].detail == "The loss is 0."
    assert found["learns"].verdict == "failed"
    with pytest.raises(InputError, match="no use for epochs"):
        check_loss("lifted", ["epochs=3"])


def test_a_rerun_takes_over_all_that_was_set(tiny_photos, tiny_backbone, tmp_path):
    claimed = {"loss": "triplet", "margin": "0.35", "optimiser": "sgd", "schedule": "cosine"}
    claimed |= {"miner": "TripletMarginMiner", "miner.type_of_triplets": "semihard"}
    claimed |= {"photos_per_species": "4", "trained_stages": "0", "augment": "False"}
    claimed |= {"select_by": "relative_align", "image_size": "32"}
    benchmark = Benchmark(read_dataset(tiny_photos), STANDARD_1, ())
    flags = OperatorFlags(backbone=str(tiny_backbone))
    command, settings = own_command(Claim(1, "", claimed), flags, benchmark, tmp_path)
    assert settings.items() >= claimed.items()
    assert command.select_by == "relative_align"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"miner": "TripletMargin", "miner.type_of_triplets": "hard", "swap": "x"}, "setting swap"),
        ({"miner": "BatchEasyHard", "miner.pos_strategy": "soft"}, "miner.pos_strategy=soft"),
        ({"select_by": "relative_align"}, "no relative_align to select by. It has no reference"),
    ],
)
def test_embed_refuses_before_it_trains(tinted_photos, tiny_backbone, settings, message):
    flags = {"method": "triplet", "backbone": str(tiny_backbone), "image_size": 32}
    with pytest.raises(InputError, match=message):
        rovebench.embed_photos(tinted_photos, split="test", settings=settings, **flags)
