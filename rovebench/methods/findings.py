"""Running the checks of a user's loss or method, within a minute."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from rovebench.errors import InputError
from rovebench.methods.sources import ANY_FAULT, Source

_SECONDS = 45


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Literal["ok", "warning", "failed"]
    detail: str


def attempted(source: Source, *checks: tuple[str, bool, Callable[[], str]]) -> Iterator[Finding]:
    """Run the checks, up to the first that is marked as vital and fails."""
    for check, vital, attempt in checks:
        try:
            yield Finding(check, "ok", attempt())
        except ANY_FAULT as error:
            yield Finding(check, "failed" if vital else "warning", source.describe(error))
            if vital:
                return


def in_time(checks: Iterator[Finding], advice: str) -> list[Finding]:
    """Collect the findings. Code that is too slow is left running."""
    findings: list[Finding] = []
    refusals: list[Exception] = []

    def collect() -> None:
        try:
            for finding in checks:
                findings.append(finding)
        except (InputError, OSError) as error:
            refusals.append(error)

    thread = threading.Thread(target=collect, daemon=True)
    thread.start()
    thread.join(_SECONDS)
    if refusals:
        raise refusals[0]
    if thread.is_alive():
        late = Finding("speed", "failed", f"The checks took over {_SECONDS} s. {advice}")
        return [*findings, late]
    return findings
