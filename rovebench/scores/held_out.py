"""Whether embeddings are what a protocol scores: all test photos, new to the model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from rovebench.data.dataset import Dataset, count_specimens
from rovebench.embeddings import Embeddings
from rovebench.errors import listing
from rovebench.names import match_names
from rovebench.scores.submitted import id_key
from rovebench.traits.groups import number_specimens


def fitted_among(species: Iterable[str], embeddings: Embeddings) -> tuple[str, ...]:
    """Return those of the species that the embeddings' model is known to be fitted to."""
    return tuple(match_names(sorted(set(species)), embeddings.fitted_species))


def fold_tested(embeddings: Embeddings, folds: Sequence[Dataset]) -> Dataset:
    """Return the fold whose test split has the most of the embeddings' species."""
    species = sorted(set(embeddings.labels))
    return max(folds, key=lambda fold: len(match_names(species, fold.splits["test"])))


def with_specimens_of(dataset: Dataset, embeddings: Embeddings) -> Embeddings:
    """Take the specimens from the dataset, if the embeddings' ids are of its photos."""
    specimen_of = {id_key(photo.id): photo.specimen for photo in dataset.with_undetermined}
    ids = [id_key(name) for name in embeddings.ids or ()]
    if not (ids and any(specimen_of.values()) and specimen_of.keys() >= {*ids}):
        return embeddings
    return replace(embeddings, specimens=tuple(specimen_of[key] for key in ids))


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
    if not found and dataset.folds:  # whose retrieval leaves out the query's own specimen
        given, known = (
            number_specimens(embeddings).max() + 1,
            count_specimens(dataset.photos_of("test")),
        )
        if given > known:
            found.append(f"The file tells {given:,} specimens apart, of {known:,}. Give its `ids`.")
    return found
