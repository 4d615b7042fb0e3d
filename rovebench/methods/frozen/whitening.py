"""The ending `-whitened`: directions in which photos of one species differ count for less."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rovebench.embeddings import number_species
from rovebench.errors import InputError
from rovebench.methods.course import Course, Epoch, course_of
from rovebench.methods.interface import Embedder, Method, TrainingSet
from rovebench.methods.photos import Photos
from rovebench.methods.vectors import vectors_of

_WIDEST = 8192  # its matrix then takes 512 MB


@dataclass(frozen=True, eq=False)
class Whitened(Embedder):
    plain: Embedder
    centre: np.ndarray
    matrix: np.ndarray

    def embed(self, photos: Photos) -> np.ndarray:
        return ((vectors_of(self.plain, photos) - self.centre) @ self.matrix).astype(np.float32)


@dataclass(frozen=True)
class Whitening(Method):
    method: Method

    def fit(self, training: TrainingSet) -> Course:
        from rovebench.traits.whitening import whitening  # a bare GPU machine has no SciPy

        course = course_of(self.method.fit(training))
        _, species = number_species(training.species)

        def epochs(first: int) -> Iterator[Epoch]:
            for epoch in course.epochs(first):
                vectors = vectors_of(epoch.embedder, training.photos)
                if vectors.shape[1] > _WIDEST:
                    raise InputError(
                        f"Whitening takes up to {_WIDEST:,} values a photo, and this method gives "
                        f"{vectors.shape[1]:,}. Give fewer, or leave out -whitened."
                    )
                found = whitening(vectors.astype(np.float64), species)
                yield replace(epoch, embedder=Whitened(epoch.embedder, found.centre, found.matrix))

        return replace(course, epochs=epochs)
