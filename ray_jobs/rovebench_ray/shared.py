"""A large value that is stored once, and fetched only by the processes that need it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import ray

T = TypeVar("T")


@dataclass(frozen=True)
class Shared(Generic[T]):
    stored: "ray.ObjectRef[T]"

    def __call__(self) -> T:
        return ray.get(self.stored)
