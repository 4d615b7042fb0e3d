"""Trying a method on a few simulated photos, before any time is spent on real ones."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from rovebench.errors import InputError
from rovebench.methods.checkpoints import embedders_beside, load_model, save_model
from rovebench.methods.course import Epoch
from rovebench.methods.findings import Finding, attempted
from rovebench.methods.fitting import Fit, Task
from rovebench.methods.settings import Execution
from rovebench.methods.sources import Source
from rovebench.methods.vectors import differ
from rovebench.scores.retrieval import retrieval_scores

_EPOCHS = 2


def method_findings(task: Task, source: Source) -> Iterator[Finding]:
    held_out = [*task.dataset.photos_of("val"), *task.dataset.photos_of("test")]
    labels = [photo.species for photo in held_out]

    def fitted(task: Task) -> tuple[Fit, Epoch]:
        fit = Fit(task, Execution())
        for epoch in fit.epochs():
            if epoch.number == _EPOCHS:
                break
        return fit, epoch

    def vectors(task: Task) -> np.ndarray:
        fit, epoch = fitted(task)
        return fit.embed(epoch, held_out)

    first = cache(lambda: fitted(task))
    together = cache(lambda: first()[0].embed(first()[1], held_out))

    def fits() -> str:
        return f"To {len(first()[0].photos)} photos, up to epoch {first()[1].number}."

    def embeds() -> str:
        fit, epoch = first()
        found = fit.embed_training(epoch, np.arange(len(fit.photos)))
        if (found == found[0]).all():
            raise InputError("Every photo has the same vector.")
        return f"{found.shape[1]} finite values for each photo."

    def alone() -> str:
        return f"Among {len(together())} photos, one gets the vector that it gets alone."

    def saves() -> str:
        fit, epoch = first()
        with tempfile.TemporaryDirectory() as folder:
            save_model(fit.named(epoch.embedder), file := Path(folder, "model.safetensors"))
            loaded = load_model(file, embedders_beside(source.load()))
        if differ(fit.embed(replace(epoch, embedder=loaded.embedder), held_out), together()):
            raise InputError("The loaded embedder gives other vectors. Keep all state in fields.")
        return "The loaded embedder gives the same vectors."

    def informs() -> str:
        found = retrieval_scores(together(), labels)["recall_at_1"]
        chance = (len(labels) / len(set(labels)) - 1) / (len(labels) - 1)
        outcome = f"R@1 on unseen species is {found:.2f}, and chance is {chance:.2f}."
        if found < 2 * chance:
            raise InputError(f"{outcome} Check that the rows are in the order of the photos.")
        return outcome

    def without_tree() -> str:
        vectors(replace(task, dataset=replace(task.dataset, reference=None)))
        return "It also fits when training.tree is None."

    def seeds() -> str:
        if not np.allclose(vectors(task), together(), rtol=1e-4, atol=1e-6):
            raise InputError("One seed gave two results. Seed generators with training.seed.")
        alike = np.allclose(vectors(replace(task, seed=1)), together(), rtol=1e-4, atol=1e-6)
        if alike != task.method.deterministic:
            raise InputError(
                f"Two seeds gave {'one result' if alike else 'two results'}. Set "
                f"deterministic = {alike} on the class, so that it gets the right number of trials."
            )
        return "No seed changes it." if alike else "A seed repeats, and another differs."

    yield from attempted(
        source,
        ("fits", True, fits),
        ("embeds", True, embeds),
        ("one photo at a time", True, alone),
        ("saves and loads", True, saves),
        ("tells species apart", False, informs),
        ("no tree", False, without_tree),
        ("seeds", False, seeds),
    )
