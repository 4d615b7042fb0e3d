"""The errors that rovebench raises on purpose."""

from collections.abc import Iterable


class RovebenchError(Exception):
    """A failure whose message gives the cause and a remedy, so that it needs no traceback."""


class InputError(RovebenchError, ValueError):
    """A file, flag or value from the user cannot be used."""


def listing(items: Iterable[object], most: int = 20) -> str:
    """Join items for a message, counting those past `most` instead of naming them."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
