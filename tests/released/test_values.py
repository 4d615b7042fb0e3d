"""Fingerprints, splits, draws and scores, from fixed photos and fixed embeddings."""

import pytest

from tests.released import observing
from tests.released.comparing import assert_kept

# Release 1 counted columns of padding as traits, so that these were wrong: far too sure.
CORRECTED = ("specimen_support", "placements")


@pytest.mark.parametrize("name", [name for name in observing.VALUES if name not in CORRECTED])
def test_the_values_are_the_releases(release, inputs, name):
    pinned, found = release.pinned("values")[name], observing.VALUES[name](inputs)
    assert_kept(pinned, found)


def test_specimen_support_still_maps_clades_to_shares(release, inputs):
    pinned, found = release.pinned("values")["specimen_support"], observing.specimen_support(inputs)
    for name, shares in pinned.items():
        assert max(shares, key=shares.get) in found[name]
        assert all(0 <= share <= 1 for share in found[name].values())


def test_new_species_have_the_likeliest_branch_that_they_had(release, inputs):
    pinned, found = release.pinned("values")["placements"], observing.placements(inputs)
    for each in (pinned, found):
        each["traits"] = each["traits"][0]
        each["placements"] = {name: best for name, [(best, _), *_] in each["placements"].items()}
    assert_kept(pinned, found)
