"""From a request to a job's payload, with every limit checked before the work starts."""

from fastapi import UploadFile
from pydantic import Field, TypeAdapter, ValidationError

from rovebench.errors import InputError
from rovebench.files import decoded, naming
from rovebench.phylo.io.records import TreeRecord
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.reference import match_reference
from rovebench.phylo.tree import Tree
from rovebench.protocols import PROTOCOLS, STANDARD_1, protocol_named
from rovebench_evaluation.handler import Header, unpack
from rovebench_evaluation.settings import EvaluationSettings
from rovebench_evaluation.stored import read_stored
from rovebench_phylogeny.messages import TreeOptions
from rovebench_service.errors import describe_faults

MAX_REFERENCE_MB = 8

_GENERA = TypeAdapter(dict[str, str])


class EvaluationRequest(TreeOptions):
    """Embeddings, either uploaded or stored, and how to score them."""

    embeddings: UploadFile | None = Field(default=None, description="An .npz file.")
    stored: str | None = Field(
        default=None, description="The path of an .npz file within the platform's storage."
    )
    reference: UploadFile | None = Field(
        default=None,
        description="Newick or NEXUS, or a TreeRecord as application/json. Needed for tree scores.",
    )
    protocol: str = Field(default=STANDARD_1.name, description=" or ".join(PROTOCOLS))
    dataset_species: int | None = Field(
        default=None, ge=1, le=10**9, description="The species of all splits, for paper-2022's NMI."
    )
    genera: str | None = Field(
        default=None,
        description='As JSON, {"species": "genus"}. By default a genus is the first word.',
    )


def payload_of(request: EvaluationRequest, settings: EvaluationSettings) -> bytes:
    protocol = protocol_named(request.protocol)
    genera = _genera(request.genera) if request.genera else None
    reference = _reference(request.reference) if request.reference else None
    if request.embeddings and not request.stored:
        name, file = request.embeddings.filename or "embeddings", request.embeddings.file.read()
    elif request.stored and not request.embeddings:
        name, file = request.stored, read_stored(request.stored, settings)
    else:
        raise InputError("Give exactly one of `embeddings`, a file, and `stored`, a path.")

    with naming(name):
        embeddings = unpack(file, settings)
        leaves: tuple[str, ...] = ()
        if reference is not None:
            match = match_reference(reference, embeddings.labels, protocol=protocol, genera=genera)
            leaves = match.tree.taxa if match.tree else ()
        settings.check_size(leaves, embeddings.vectors.shape[1])
    header = Header(
        protocol=protocol.name,
        reference=TreeRecord.of(reference) if reference else None,
        inference=TreeOptions.of(request),
        dataset_species=request.dataset_species,
        genera=genera,
    )
    return header.payload(file)


def _genera(text: str) -> dict[str, str]:
    try:
        return _GENERA.validate_json(text)
    except ValidationError as error:
        fault = describe_faults(error.errors())
        raise InputError(f'genera: {fault}. Give {{"species": "genus", ...}}.') from None


def _reference(upload: UploadFile) -> Tree:
    with naming(upload.filename or "reference"):
        if (upload.size or 0) > MAX_REFERENCE_MB * 2**20:
            raise InputError(f"It is larger than the limit of {MAX_REFERENCE_MB} MB. Prune it.")
        content = upload.file.read()
        try:
            if upload.content_type == "application/json":
                return TreeRecord.model_validate_json(content).checked_tree()
            return parse_newick(decoded(content, "It"))
        except ValidationError as error:
            raise InputError(f"{describe_faults(error.errors())}. Send Newick.") from None
