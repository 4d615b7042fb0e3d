"""Where the code of a loss or a method comes from, in a form that can be sent elsewhere."""

import hashlib
import re
import sys
import traceback
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

from rovebench.errors import InputError, listing

FILE_CLASS = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
ANY_FAULT = (Exception, SystemExit)  # the user's code may raise anything, or call exit()
_MOST_BYTES = 2**20


@dataclass(frozen=True)
class Source:
    name: str  # as tables show it
    target: str  # MODULE:CLASS, or FILE.py:CLASS if there is `code`
    version: str | None = None  # tells apart two classes of one name; None for rovebench's own
    code: bytes | None = field(default=None, repr=False)

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name

    def load(self) -> object:
        """Run the code, and return its class."""
        try:
            return resolve_name(self.target) if self.code is None else self._from_code(self.code)
        except InputError:
            raise
        except ANY_FAULT as error:
            raise InputError(f"Cannot load {self.target}: {self.describe(error)}") from error

    def describe(self, error: BaseException) -> str:
        """Say what went wrong in the code, and at which line of the user's file."""
        file = self.target.rpartition(":")[0]
        lines = [
            at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file
        ]
        place = f" (line {lines[-1]})" if lines else ""
        own = isinstance(error, InputError)
        return str(error) if own else f"{type(error).__name__}: {error}{place}"

    def _from_code(self, code: bytes) -> object:
        file = self.target.rpartition(":")[0]
        module = ModuleType(f"rovebench_user_{self.version}")
        sys.modules[module.__name__] = module  # dataclasses look their module up
        exec(compile(code, file, "exec"), vars(module))
        if not hasattr(module, self.name):
            classes = [
                name
                for name, value in vars(module).items()
                if isinstance(value, type) and value.__module__ == module.__name__
            ]
            raise InputError(
                f"{file} has no class {self.name}. It defines {listing(classes) or 'none'}."
            )
        return getattr(module, self.name)


def file_source(target: str) -> Source:
    file, _, name = target.rpartition(":")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path} to take {name} from. Check the path.")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES:,} bytes. Install code so large instead.")
    code = path.read_bytes()
    return Source(name, target, hashlib.sha256(code).hexdigest()[:16], code)


def entry_source(group: str, name: str) -> Source:
    entry = metadata.entry_points(group=group)[name]
    package = entry.dist.name if entry.dist else entry.module
    return package_source(re.sub(r"\W", "_", name), entry.value, package)


def package_source(name: str, target: str, package: str) -> Source:
    return Source(name, target, f"{package} {metadata.version(package)}")
