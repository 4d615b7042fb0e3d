"""Comparisons that allow a later release to add, but not to remove or change."""

import math

# Any two runs differ in these.
OF_THE_RUN = ("seconds", "versions", "mlflow", "images_per_second", "started", "ended", "threads")


def differences(old, new, *, tolerance=1e-9, any_value=(), at=""):
    """Yield what `new` lacks or has changed. The fields in `any_value` need only be there."""
    options = {"tolerance": tolerance, "any_value": any_value}
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{at}/{key} is gone"
            elif key not in any_value:
                yield from differences(value, new[key], at=f"{at}/{key}", **options)
    elif isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, at=f"{at}/{index}", **options)
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance):
            yield f"{at} was {old!r}, is {new!r}"
    elif old != new:
        yield f"{at} was {old!r:.200}, is {new!r:.200}"


def fields_of(value):
    """Return a corrected result without its values: its fields, and those of a list's first."""
    if isinstance(value, dict):
        return {key: fields_of(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [fields_of(value[0])]
    return isinstance(value, list)


def assert_kept(old, new, **options):
    found = list(differences(old, new, **options))
    assert not found, "\n".join(found[:40])


def broken_promises(old, new):
    """Yield what would break a caller, given each place's arguments or fields by name."""
    for place, arguments in old.items():
        if place not in new:
            yield f"{place} is gone"
            continue
        for name, now in new[place].items():
            if now.get("required") and not arguments.get(name, {}).get("required"):
                yield f"{place}: {name} is newly required"
        for name, before in arguments.items():
            if (now := new[place].get(name)) is None:
                yield f"{place}: {name} is gone"
                continue
            for choice in before.get("choices", ()):
                if choice not in now.get("choices", [choice]):
                    yield f"{place}: {name} no longer takes {choice!r}"
            kept = {key: before[key] for key in before if key not in ("required", "choices")}
            yield from differences(kept, now, at=f"{place}: {name}")


def assert_compatible(old, new):
    found = list(broken_promises(old, new))
    assert not found, "\n".join(found)
