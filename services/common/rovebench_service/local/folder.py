"""The platform's private folder: its lock, its tokens, and the variables for its users."""

import os
import secrets
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from rovebench.errors import InputError
from rovebench.files import read_text, replacing

_TOKENS, _LOCK = "tokens.json", "lock"
MLFLOW_CONFIG = "mlflow-users.ini"


class Tokens(BaseModel):
    format_version: Literal[1] = 1
    service: str = Field(min_length=16)
    operator: str = Field(min_length=16)
    mlflow: str = Field(min_length=16)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "rovebench"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder private, and keep a second platform out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()} - {_LOCK, "lost+found", ".DS_Store"}
    if names and not names & {_TOKENS, MLFLOW_CONFIG}:
        raise InputError(
            f"{folder} holds other files than the platform's. Give --folder a new or empty folder."
        )
    folder.chmod(0o700)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another `rovebench up` is running on {folder}; its addresses are in env.sh there. "
            "Use that one, stop it, or give another --folder."
        ) from None
    with held:
        yield


def tokens_of(folder: Path) -> Tokens:
    """Return the folder's tokens, which the first call makes."""
    file = folder / _TOKENS
    if not file.exists():
        made = {name: secrets.token_hex(24) for name in ("service", "operator", "mlflow")}
        write_private(file, Tokens.model_validate(made).model_dump_json(indent=2))
    try:
        return Tokens.model_validate_json(read_text(file))
    except ValidationError as error:
        first = error.errors()[0]  # without the input, which is secret
        raise InputError(
            f"Cannot use {file}: {' '.join([*map(str, first['loc']), first['msg']])}. Restore it "
            "from a backup, or delete it and mlflow-users.db to get new tokens."
        ) from None


def write_variables(file: Path, variables: Mapping[str, str]) -> None:
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    write_private(file, "".join(lines))


def write_private(file: Path, text: str) -> None:
    with replacing(file) as partial:
        partial.touch(0o600)
        partial.write_text(text, encoding="utf-8")
