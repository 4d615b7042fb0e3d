"""Collecting what is wrong with a dataset, so that the user learns of all of it at once."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rovebench.errors import InputError

logger = logging.getLogger(__name__)


@dataclass
class Problems:
    errors: list[str] = field(default_factory=list)  # the dataset cannot be used
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Note bad input met in the block, and go on after it."""
        try:
            yield
        except InputError as error:
            if str(error) not in self.errors:  # a file may be read for two purposes
                self.errors.append(str(error))
        except OSError as error:
            self.errors.append(f"{error.filename} cannot be read: {error.strerror}.")

    def log_and_raise(self) -> None:
        for warning in self.warnings:
            logger.warning("%s", warning)
        if self.errors:
            raise InputError("\n".join(self.errors))
