"""Every use of another library's private interface is listed, with its reason."""

import ast
import re
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
# Private, though no underscore says so.
UNDOCUMENTED = (
    "ray.train.v2", "numba.core", "numba.np", "dendropy.dataio", "dendropy.datamodel",
    "transformers.core_model_loading", "no_cpython_wrapper", "no_cfunc_wrapper",
)  # fmt: skip
# Public, though an underscore says otherwise: of Python, SQLAlchemy and Kubernetes.
DOCUMENTED = {
    "_make", "_asdict", "_replace", "_fields", "_exit", "_thread", "_mapping",
    "_request_timeout", "_preload_content",
}  # fmt: skip


def is_private(name):
    return name.startswith(UNDOCUMENTED) or any(
        map(re.compile(r"_[a-zA-Z]").match, name.split("."))
    )


def private_uses(sources):
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    used, inherited, own = set(), set(), Counter()
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                own[name] += 1
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name("self"), name, ast.Store()):
                own[name] += 1
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                inherited.add(name)
            case ast.Attribute(_, name) | ast.keyword(str(name)):
                used.add(name)
            case ast.Dict(keys):
                used.update(str(key.value) for key in keys if isinstance(key, ast.Constant))
            case ast.Call(ast.Name("getattr" | "setattr"), [_, ast.Constant(name), *_]):
                used.add(name)
            case ast.Import(names):
                used.update(alias.name for alias in names)
            case ast.ImportFrom(str(module), names) if not module.startswith("rovebench"):
                used.update(
                    [module] if is_private(module) else (f"{module}.{a.name}" for a in names)
                )
    # A method that calls its parent's, and is defined only once here, overrides a library's.
    foreign = (used - own.keys()) | {name for name in inherited if own[name] < 2}
    return set(filter(is_private, foreign)) - DOCUMENTED


def test_each_kind_of_use_is_found():
    source = """
import ray._private.worker
from torch import _dynamo
from numba.core import types
class Client(Theirs):
    def _send(self):
        self._mine = super()._send(self._theirs, _quiet=True, **{"_nrt": False})
        return self._mine, torch._C, getattr(torch, "_hidden"), os._exit, self.__dict__
"""
    assert private_uses([source]) == {
        *("ray._private.worker", "torch._dynamo", "numba.core", "_send", "_theirs", "_quiet"),
        *("_nrt", "_C", "_hidden"),
    }


def test_the_list_names_just_what_the_source_uses():
    folders = ("rovebench", "ray_jobs", "services")
    files = [file for folder in folders for file in (CHECKOUT / folder).rglob("*.py")]
    page = (CHECKOUT / "docs" / "dependencies.md").read_text("utf-8")
    rows = re.findall(r"^\| \w+ \| (`.+`) \| `.+\.py` \| \w.+ \|$", page, re.MULTILINE)
    listed = set(re.findall(r"`([^`]+)`", " ".join(rows)))
    assert private_uses(file.read_bytes() for file in files) == listed
