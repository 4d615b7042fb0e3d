"""Whether this process is rovebench's own, or a program that calls the library."""

_claimed = False


def claim_process() -> None:
    """Allow settings of malloc and torch that cannot be undone."""
    global _claimed
    _claimed = True


def is_claimed() -> bool:
    return _claimed
