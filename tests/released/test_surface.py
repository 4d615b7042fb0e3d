"""Names, arguments, flags and fields may be added, but none may go or become required."""

import pytest

from tests.released import observing, surface
from tests.released.comparing import assert_compatible, broken_promises


@pytest.mark.parametrize("part", surface.PARTS)
def test_the_surface_is_kept(release, part):
    assert_compatible(release.pinned("surface")[part], surface.PARTS[part]())


@pytest.mark.slow
def test_commands_print_the_fields_that_they_did(release, inputs, run_json, tmp_path):
    printed = observing.command_outputs(run_json, inputs, tmp_path)
    assert_compatible(release.pinned("command_fields"), surface.fields_of_each(printed))


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, False),
        (lambda a=0, b=1: 0, False),
        (lambda a: 0, True),
        (lambda a, c=1: 0, True),
        (lambda a, b: 0, True),
        (lambda a, b=2: 0, True),
        (lambda a, *, b=1: 0, True),
        (lambda a, /, b=1: 0, True),
        (lambda a, c=2, b=1: 0, True),
        (lambda a, b=1, *, c: 0, True),
    ],
)
def test_the_pin_tells_an_addition_from_a_break(changed, breaks):
    old, new = ({"f": surface.signature(each)} for each in (lambda a, b=1: 0, changed))
    assert any(broken_promises(old, new)) == breaks
