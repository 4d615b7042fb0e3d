"""Files that a client names. They must lie in the platform's own storage: nothing is fetched."""

import logging
import os
from pathlib import Path

from rovebench.errors import InputError
from rovebench.storage import Storage
from rovebench_service.jobs.job import UnavailableError
from rovebench_service.settings import ServiceSettings

logger = logging.getLogger(__name__)

_LONGEST_PATH = 900  # in bytes; S3 takes 1,024 with the storage's own folder
_LONGEST_PART = 255


def read_stored(name: str, settings: ServiceSettings) -> bytes:
    """Return the file at a path relative to the storage, or at a full one within it."""
    if not settings.storage:
        raise InputError("This service has no ROVEBENCH_STORAGE. Upload the embeddings instead.")
    root = Storage(settings.storage)
    relative = name.strip().removeprefix(f"{root}/")
    file = root / relative
    if not _is_plain(relative) or not (root.remote or _lies_in(file.root, root.root)):
        raise InputError(
            f"{name[:200]!r} is not a path within {root}. Give one such as "
            "sweeps/NAME/trials/ID/test.npz, or upload the embeddings."
        )
    try:
        info = file.filesystem.get_file_info(file.root)
        if not info.is_file:
            raise InputError(f"There is no file {file}. Check the path.")
        if info.size > settings.max_upload_bytes:
            raise InputError(
                f"{file} is larger than the limit of {settings.max_upload_mb:g} MB. Use fewer "
                "photos or columns, or have the operator raise ROVEBENCH_MAX_UPLOAD_MB."
            )
        return file.read()
    except OSError as error:
        logger.error("Cannot read %s: %s", file, error)
        raise UnavailableError(f"The service cannot read {file}. Its log says why.") from None


def _is_plain(path: str) -> bool:
    return (
        path.isprintable()
        and len(path.encode()) <= _LONGEST_PATH
        and all(
            part not in ("", ".", "..") and len(part.encode()) <= _LONGEST_PART
            for part in path.split("/")
        )
    )


def _lies_in(path: str, folder: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
