"""Fingerprints, splits, draws and scores, from fixed photos and fixed embeddings."""

import pytest

from tests.released import observing
from tests.released.comparing import assert_kept


@pytest.mark.parametrize("name", observing.VALUES)
def test_the_values_are_the_releases(release, inputs, name):
    pinned, found = release.pinned("values")[name], observing.VALUES[name](inputs)
    assert_kept(pinned, found)
