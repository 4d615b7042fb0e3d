"""Fetching one file of known or limited size, in as many attempts as it takes."""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from rich import progress
from rich.console import Console

from rovebench.data.catalogue import Download
from rovebench.errors import InputError
from rovebench.files import writing

logger = logging.getLogger(__name__)

_PAUSES = (1.0, 3.0)  # seconds, after each attempt in a row that got no further


def has_checksum(path: Path, checksum: str) -> bool:
    algorithm, _, digest = checksum.partition(":")
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return found.hexdigest() == digest


def download(file: Download, folder: Path) -> Path:
    """Return the file in `folder`, going on from what an earlier attempt left there."""
    target, partial = folder / file.name, folder / f".{file.name}.partial"
    mirror = os.environ.get("ROVEBENCH_MIRROR")
    url = f"{mirror.rstrip('/')}/{file.name}" if mirror else file.url
    folder.mkdir(parents=True, exist_ok=True)
    partial.touch()
    logger.info("Downloading %s to %s", url, folder)
    furthest, pauses = partial.stat().st_size, iter(_PAUSES)
    with _progress(file) as show:
        while partial.stat().st_size < file.size + (not file.checksum):
            try:
                _append(url, partial, file, show)
                break
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                if (size := partial.stat().st_size) > furthest:
                    furthest, pauses = size, iter(_PAUSES)
                elif _may_pass(error) and (pause := next(pauses, None)) is not None:
                    time.sleep(pause)
                else:
                    raise InputError(
                        f"Cannot download {url}: {_cause(error)}. The same command goes on from "
                        f"the {size:,} bytes that arrived. Or get the file in another way, and put "
                        f"it in {folder}."
                    ) from None
    if not file.checksum and partial.stat().st_size > file.size:
        partial.unlink()
        raise InputError(
            f"What came from {url} is over the limit of {file.size:,} bytes, and was deleted. "
            f"Check the address, or get the file in another way and put it in {folder}."
        )
    if file.checksum and not has_checksum(partial, file.checksum):
        partial.unlink()
        raise InputError(
            f"What came from {url} is not the published file ({file.checksum}), and was deleted. "
            f"Try again, or get the file in another way and put it in {folder}."
        )
    return partial.replace(target)


def _append(url: str, partial: Path, file: Download, show: Callable[[int], None]) -> None:
    have = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=30) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # the server's file is too short, as the checksum will show
        response.raise_for_status()
        resumed = response.status_code == httpx.codes.PARTIAL_CONTENT
        with writing(partial), partial.open("ab" if resumed else "wb") as output:
            for chunk in response.iter_raw():
                output.write(chunk)
                if output.tell() > file.size:
                    return
                show(output.tell())
    # A server that states no length may break off without any error.
    if (
        file.checksum
        and partial.stat().st_size < file.size
        and "Content-Length" not in response.headers
    ):
        raise httpx.ReadError("the file ended early")


def _may_pass(error: Exception) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == 429
    return isinstance(error, httpx.TransportError)


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"the server answered {error.response.status_code} {error.response.reason_phrase}"
    return str(error).rstrip(".") or type(error).__name__


@contextmanager
def _progress(file: Download) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal, and in a log one line for each tenth."""
    console, tenths = Console(stderr=True), 0
    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(file.name, total=file.size)

        def show(done: int) -> None:
            nonlocal tenths
            bar.update(task, completed=done)
            if not console.is_terminal and 10 * done // file.size > tenths:
                tenths = 10 * done // file.size
                amount = f"{10 * tenths}%" if file.checksum else f"{done / 1e6:,.0f} MB"
                logger.info("%s: %s", file.name, amount)

        yield show
