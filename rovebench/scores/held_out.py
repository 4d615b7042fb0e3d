"""Whether embeddings are what a protocol scores: all test photos, new to the model."""

from collections.abc import Iterable

from rovebench.data.dataset import Dataset
from rovebench.embeddings import Embeddings
from rovebench.errors import listing
from rovebench.names import match_names


def fitted_among(species: Iterable[str], embeddings: Embeddings) -> tuple[str, ...]:
    """Return those of the species that the embeddings' model is known to be fitted to."""
    return tuple(match_names(sorted(set(species)), embeddings.fitted_species))


def departures(embeddings: Embeddings, dataset: Dataset | None = None) -> list[str]:
    """Give each reason why the scores of these embeddings are not a protocol's."""
    species, found = sorted(set(embeddings.labels)), []

    def note(text: str, names: Iterable[str]) -> None:
        if names := list(names):
            found.append(f"{text.format(len(names))}: {listing(names, 3)}.")

    note("The model was fitted to {} of the species scored", fitted_among(species, embeddings))
    if dataset is None:
        return found
    test, photos = dataset.splits["test"], len(dataset.photos_of("test"))
    shared = match_names(species, test)
    note("The test split lacks {} of the species scored", (s for s in species if s not in shared))
    note("The embeddings lack {} of the test species", sorted({*test} - {*shared.values()}))
    if not found and len(embeddings.labels) != photos:
        found.append(f"There are {len(embeddings.labels):,} embeddings of {photos:,} test photos.")
    return found
