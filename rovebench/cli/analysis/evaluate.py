"""`rovebench evaluate`: score a file of embeddings."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from rovebench.cli.analysis.score_table import print_scores, with_near_matches
from rovebench.cli.output import FoldFlag, FoldsFlag, JsonFlag, WhereFlag, print_json, stdout
from rovebench.errors import InputError, listing
from rovebench.files import naming
from rovebench.protocols import PROTOCOLS, STANDARD_1, protocol_named

logger = logging.getLogger(__name__)


def evaluate(
    file: Annotated[
        Path,
        typer.Argument(help="An .npz file with `embeddings` and `labels`, or a table of them."),
    ],
    reference: Annotated[
        Path | None, typer.Option(help="A tree of the species or their genera, to score against.")
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(
            help="The dataset: gives the tree, and checks that these are its test photos."
        ),
    ] = None,
    split_seed: Annotated[
        int | None, typer.Option(min=0, help="With --data: picks the held-out clades. Default 0.")
    ] = None,
    fold: FoldFlag = None,
    folds: FoldsFlag = None,
    where: WhereFlag = None,
    protocol: Annotated[str, typer.Option(help=" or ".join(PROTOCOLS) + ".")] = STANDARD_1.name,
    taxonomy: Annotated[
        Path | None,
        typer.Option(help="A table of species and genus, if names do not start with the genus."),
    ] = None,
    dataset_species: Annotated[
        int | None,
        typer.Option(min=2, help="Species in all splits: paper-2022 makes that many clusters."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the tree inference.")] = 0,
    moves: Annotated[
        int | None,
        typer.Option(
            min=1, help="Length of the tree inference. By default, as the protocol needs."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score embeddings: retrieval, clustering and, with a reference, the tree that they imply.

    Example: rovebench evaluate test.npz --data photos --json
    """
    from rovebench.cli.analysis.tree_progress import infer_with_progress
    from rovebench.data.opening import read_dataset, read_folds
    from rovebench.data.rows import embeddings_where, parse_where
    from rovebench.embeddings import read_embeddings
    from rovebench.phylo.io.tree_files import read_tree
    from rovebench.phylo.posterior.settings import InferenceSettings
    from rovebench.phylo.reference import match_reference
    from rovebench.scores import evaluation
    from rovebench.scores.held_out import departures, fold_tested, with_specimens_of
    from rovebench.storage import local_copy
    from rovebench.tables import TABLE_SUFFIXES
    from rovebench.traits.measured import read_embedding_table

    rules = protocol_named(protocol)
    if data and (reference or taxonomy or dataset_species):
        raise InputError(
            "--data gives the tree, the genera and the number of species. Leave out --reference, "
            "--taxonomy and --dataset-species."
        )
    for flag, value in (("--split-seed", split_seed), ("--fold", fold), ("--folds", folds)):
        if value is not None and not data:
            raise InputError(f"{flag} applies only to a dataset. Give --data too.")
    if not (reference or data) and (taxonomy or moves):
        raise InputError("--taxonomy and --moves apply only to a tree. Give --reference too.")
    read = read_embedding_table if file.suffix.lower() in TABLE_SUFFIXES else read_embeddings
    conditions, embeddings, dataset = parse_where(where or ()), read(file), None
    genera: Mapping[str, str] | None = read_genera(taxonomy) if taxonomy else None
    known = read_tree(reference) if reference else None
    if data:
        how: dict[str, Any] = {"split_seed": split_seed or 0, "skip_unreadable": True}
        how |= {"protocol": rules, "folds": folds}
        if fold is None:
            dataset = fold_tested(embeddings, read_folds(local_copy(data), **how))
        else:
            dataset = read_dataset(local_copy(data), fold=fold, **how)
        if not rules.retrieves_own_specimen:
            embeddings = with_specimens_of(dataset, embeddings)
        known, genera = dataset.reference, dataset.genera
        dataset_species = dataset.paper_clusters if rules.clusters == "dataset_species" else None
        if {*embeddings.labels} <= {*dataset.species}:  # it says what its own names mean
            embeddings = replace(embeddings, undetermined=())
    with naming(file):
        embeddings = embeddings_where(embeddings, conditions)
        embeddings, undetermined = evaluation.without_undetermined(embeddings)
    reasons = departures(embeddings, dataset)
    for reason in reasons[len(departures(embeddings)) :]:  # the scoring warns of the others
        logger.warning("These scores are not those of %s. %s", rules.name, reason)
    if known is not None:
        tree = reference or f"the tree of {data}"
        match = match_reference(known, embeddings.labels, protocol=rules, genera=genera)
        if match.left_out:
            names = with_near_matches(match.left_out, known.taxa)
            logger.warning("Left out of the tree scores, as %s lacks them: %s", tree, names)
        if match.problem:
            raise InputError(
                f"Cannot score {file} against {tree}: {match.problem}. Its leaves are "
                f"{listing(known.taxa, 4)}. Check the names, or score without a tree."
            )
    if rules.clusters == "dataset_species" and dataset_species is None:
        logger.warning(
            "NMI uses one cluster for each species in this file. To follow the paper, count the "
            "species of all splits in --dataset-species."
        )
    elif rules.clusters != "dataset_species" and dataset_species is not None:
        logger.warning("%s does not use --dataset-species.", rules.name)

    with naming(file):
        result = evaluation.evaluate(
            embeddings,
            known,
            protocol=rules,
            inference=InferenceSettings(seed=seed, moves=moves),
            dataset_species=dataset_species,
            genera=genera,
            engine=partial(infer_with_progress, warn=False),
        )
    fields: dict[str, object] = {"protocol": None if reasons else rules.name}
    if dataset and dataset.folds:
        fields |= {"fold": dataset.fold, "folds": dataset.folds}
    fields |= dict.fromkeys(("recall_at_1", "map_at_r", "nmi") * as_json) | result.scores
    fields |= {"queries_without_match": result.queries_without_match, "undetermined": undetermined}
    if result.reference is not None:
        fields["taxa"] = len(result.reference.taxa)
        fields["converged"] = result.converged
        fields["left_out"] = result.left_out
    fields["ranked"] = result.ranked and not reasons
    if as_json:
        about = {"model": embeddings.model, "computed_as": rules.name, "departures": reasons}
        about |= {"fingerprint": dataset.fingerprint} if dataset else {}
        return print_json(fields | about)
    print_scores(fields)
    notes = [f"Model: {embeddings.model}"] if embeddings.model else []
    if reasons:
        notes.append(
            f"Computed as in {rules.name}, but not comparable with its scores, which are of the "
            "test photos and a model fitted without them: see `rovebench embed --split test`."
        )
    return stdout.print("\n".join(notes), soft_wrap=True, end="\n" if notes else "")


def read_genera(path: Path) -> dict[str, str]:
    from rovebench.data.problems import Problems
    from rovebench.data.reading.taxonomy_table import read_taxonomy
    from rovebench.names import name_key, spelling_key

    problems = Problems()
    genera: dict[str, str] = {}
    for species, genus in read_taxonomy(path, problems):
        first = genera.setdefault(spelling_key(species), genus)
        if name_key(first) != name_key(genus):
            problems.errors.append(
                f"{path}: {species} is put in the genera {first}, {genus}. Keep one."
            )
    problems.log_and_raise()
    if not genera:
        raise InputError(f"{path} gives no species a genus. Fill the columns species and genus.")
    return genera
