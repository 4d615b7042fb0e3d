"""Running a generator in a fresh process, forked from one that has done the slow imports.

It starts in milliseconds, and all that it changes or holds ends with it: random generators,
torch's settings, patched modules, memory, a GPU.
"""

import io
import multiprocessing
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from ray import cloudpickle

from rovebench.errors import RovebenchError
from rovebench_ray.failures import WorkerDiedError, WorkerError
from rovebench_ray.shared import Shared

T = TypeVar("T")


def forked(work: Callable[[], Iterator[T]], imports: Sequence[str]) -> Iterator[T]:
    """Yield what `work` yields. Only the `imports` of a process's first call are kept loaded."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *imports])
    shared: list[Shared[Any]] = []

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            """The fork has no connection to Ray, so it asks this process for such values."""
            if not isinstance(value, Shared):
                return None
            shared.append(value)
            return len(shared) - 1

    Packer(packed := io.BytesIO()).dump(work)
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(packed.getvalue(), dict(os.environ), theirs))
    with ours:
        with theirs:
            process.start()
        try:
            while True:
                match _next_message(ours, process.sentinel):
                    case "yield", value:
                        yield value
                    case "fetch", number:
                        ours.send(shared[number]())
                    case "raise", error:
                        raise error
                    case _:
                        return
        except (EOFError, ConnectionError) as error:
            raise WorkerDiedError from error
        finally:
            process.kill()
            process.join()
            process.close()


def _next_message(connection: Connection, ended: int) -> tuple[str, Any]:
    while not wait([connection, ended], timeout=0.05):
        pass  # Ray cancels a task only between two lines of Python
    if not connection.poll():  # processes that the fork started may keep its end open
        raise EOFError
    return connection.recv()


def _serve(packed: bytes, variables: dict[str, str], connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(variables)  # Ray names the GPU anew for each task
    multiprocessing.set_start_method(None, force=True)  # the usual one, for a user's DataLoader

    def fetch(number: int) -> Any:
        connection.send(("fetch", number))
        return connection.recv()

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, number: int) -> Callable[[], Any]:
            return partial(fetch, number)

    try:
        for value in Unpacker(io.BytesIO(packed)).load()():
            connection.send(("yield", value))
    except RovebenchError as error:
        connection.send(("raise", RovebenchError(str(error))))
    except (Exception, SystemExit) as error:  # as text: its class may exist only here
        connection.send(("raise", WorkerError(f"{type(error).__name__}: {error}")))
    else:
        connection.send(("return", None))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
