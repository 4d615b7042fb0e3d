"""The record that ties an output folder to one command, input and set of settings."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rovebench.data.preparation.output import RECORDS_FOLDER, Output, Run
from rovebench.data.reading.folders import contents
from rovebench.errors import InputError
from rovebench.files import read_text, replacing
from rovebench.folders import alone_in

_FORMAT_VERSION = 1  # of the journal too


def require_finished(folder: Path) -> None:
    """Refuse a step's output as the input of the next while photos are missing from it."""
    record = _read_record(folder)
    if record and not record["finished"]:
        raise InputError(
            f"{folder} is unfinished. Run the `rovebench data {record['settings']['command']}` "
            "that made it again: it continues where it stopped."
        )


def require_outside(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an input in the output folder, where a run replaces and removes files."""
    real = out.resolve()
    for path in filter(None, inputs):
        if path.resolve().is_relative_to(real):
            raise InputError(
                f"--out {out} holds {path}, and inputs are never changed. Give another --out."
            )


@contextmanager
def filling(run: Run, source: Path, settings: Mapping[str, object]) -> Iterator[Output]:
    """Claim the output folder for this input and these settings."""
    out, output = run.out, Output(run)
    require_outside(out, [source])
    if out.exists() and not _read_record(out) and _holds_anything(out):
        raise InputError(f"--out {out} holds other files. Give a new or empty folder.")
    settings = {
        **settings,
        "input": Path(os.path.relpath(source.resolve(), out.resolve())).as_posix(),
    }

    def save(*, finished: bool) -> None:
        content = {"format_version": _FORMAT_VERSION, "settings": settings, "finished": finished}
        with replacing(output.records / "record.json") as partial:
            partial.write_text(json.dumps(content, indent=2) + "\n")

    with alone_in(out):
        if record := _read_record(out):
            _require_same(record["settings"], settings, out)
        save(finished=False)
        yield output
        save(finished=True)


def _holds_anything(out: Path) -> bool:
    # A run that was killed at once has left an empty folder of records.
    return not out.is_dir() or any(
        item.name != RECORDS_FOLDER or contents(Path(item)) for item in contents(out)
    )


def _require_same(before: Mapping[str, object], now: Mapping[str, object], out: Path) -> None:
    changes = []
    for key in {**now, **before}:
        old, new = ("not given" if each.get(key) is None else each[key] for each in (before, now))
        if old != new:
            changes.append(f"{key} was {old}, and is now {new}")
    if changes:
        raise InputError(
            f"{out} was begun with other settings: {'; '.join(changes)}. Results are never "
            "mixed: give another --out, or delete that folder."
        )


def _read_record(folder: Path) -> dict[str, Any] | None:
    path = folder / RECORDS_FOLDER / "record.json"
    if not path.is_file():
        return None
    try:
        record = json.loads(read_text(path))
        if (version := record["format_version"]) == _FORMAT_VERSION:
            return {"settings": dict(record["settings"]), "finished": record["finished"]}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete {folder} and make it again.") from None
    raise InputError(f"{path} has format version {version}. Upgrade rovebench to read it.")
