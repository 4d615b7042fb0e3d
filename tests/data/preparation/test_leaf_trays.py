"""The whole chain, on trays composed from real leaves."""

import shutil
from random import Random

import numpy as np

from rovebench.data.opening import read_dataset
from tests.data.preparation.trays import (
    compose_trays,
    heading_errors,
    measured_turns,
    overlaps,
    reported_turns,
)


def test_from_trays_to_a_dataset(cli, shared, tmp_path, files_in):
    kew, random = shared / "data/kew_leaves", Random(0)
    species = random.sample(sorted((kew / "images").iterdir()), 24)
    leaves = [leaf for folder in species for leaf in random.sample(sorted(folder.iterdir()), 2)]
    trays, crops, masked, final = (
        tmp_path / name for name in ("trays", "crops", "masked", "final")
    )
    truths = compose_trays(trays, leaves)
    for name in ("phylogeny.nwk", "taxonomy.csv"):
        shutil.copy(kew / name, trays)
    originals = files_in(trays)

    assert cli("data", "crop", trays, "--out", crops).code == 0
    assert cli("data", "segment", crops, "--out", masked).code == 0
    flags = ["--head", "up", "--background", "white"]
    assert cli("data", "orient", masked, "--out", final, *flags).code == 0

    assert files_in(trays) == originals
    assert np.median(list(overlaps(masked / "masks", truths).values())) >= 0.9
    errors = heading_errors(measured_turns(masked / "masks", final / "masks"), truths)
    assert len(errors) >= 20
    assert max(errors) <= 2
    assert np.allclose(heading_errors(reported_turns(final), truths), errors, atol=0.5)

    check = cli("data", "check", final, "--json").json
    assert (check["images"], check["species"], check["usable"]) == (48, 24, True)
    assert [problem[:9] for problem in check["problems"]] == ["Leaves of"]  # the other 48 species
    dataset = read_dataset(final)
    assert (len(dataset.reference.taxa), dataset.flip) == (72, "vertical")
    assert (final / "taxonomy.csv").read_bytes() == originals["taxonomy.csv"]
