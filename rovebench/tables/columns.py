"""The names under which collections keep each fact, and how they write it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from rovebench.errors import InputError, listing
from rovebench.names import genus_of, is_undetermined, name_key, spelling_key
from rovebench.tables import Table, column_key

RANKS = (
    *("species", "genus", "subtribe", "tribe", "supertribe", "subfamily", "family", "superfamily"),
    *("infraorder", "suborder", "order", "superorder", "subclass", "class", "phylum", "kingdom"),
)
# In each list, the first name that a table has is used.
PATH = ("path", "file_path", "image_path", "file", "file_name", "image", "photo")
MEDIA = (
    *("associatedMedia", "accessURI", "image_name", "image_file", "image_filename", "images"),
    *("photos", "image_url", "image_urls", "paths", "identifier"),
)
FULL_NAME = (
    *("species", "species_name", "scientific_name", "taxon", "label", "taxon_species_name"),
    *("taxon_name", "binomial", "latin_name"),
)
EPITHET = ("specificEpithet", "species_epithet", "epithet")
SPECIES = (*FULL_NAME, *EPITHET)
GENUS = ("genus", "genus_name", "taxon_genus_name", "genericName")
SUBSPECIES = ("infraspecificEpithet", "subspecies", "subspecies_name")
TAXON_RANK = ("taxonRank",)
SPECIMEN = (
    *("specimen", "specimen_id", "specimen_number", "catalogNumber", "catalogue_number"),
    *("catalognum", "sampleid", "processid", "organismID", "occurrenceID", "materialSampleID"),
    *("associatedSpecimenReference", "specimen_no", "catalog_no", "catalogue_no", "voucher"),
    *("individual", "individual_id", "gbifID", "coreid"),
)
OWNER = (("institutionCode", "institution", "institution_storing"), ("collectionCode",))
VIEW = ("view", "subjectOrientation", "subjectOrientationLiteral")
SEX = ("sex", "gender")

_NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})
_NOT_KNOWN = frozenset({"unknown", "undetermined", "indet", "indeterminate", "not recorded", "s.n"})
_SIDE = re.compile("(?<![^|;, ])[dv](?![^|;,])")
_SEXES = {
    **dict.fromkeys(["m", "male", "males", "\u2642", "mâle", "macho", "männlich"], "male"),
    **dict.fromkeys(
        ["f", "female", "females", "\u2640", "femelle", "hembra", "weiblich"], "female"
    ),
    "u": "",
}


def rank_columns(rank: str) -> tuple[str, ...]:
    """Return a rank's column as people, BOLD and iNaturalist name it."""
    return GENUS if rank == "genus" else (rank, f"{rank}_name", f"taxon_{rank}_name")


def cells(table: Table, *names: str) -> list[str]:
    """Return a column with `NA` and the like as empty, or an empty one if the table has none."""
    column = table.column(*names) or [""] * len(table.rows)
    return ["" if cell.lower() in _NO_VALUE else cell for cell in column]


def required(table: Table, names: Sequence[str]) -> list[str]:
    if table.key(*names) is None:
        raise InputError(
            f"{table.path} has no column named {names[0]!r}, only {listing(table.header)}. "
            "Rename the right one."
        )
    return cells(table, *names)


def species_and_genera(table: Table, *, as_written: bool = False) -> tuple[list[str], list[str]]:
    """Return each row's whole name, and its genus if the table states that."""
    names, genera = required(table, SPECIES), cells(table, *GENUS)
    only_epithets = table.key(*FULL_NAME) is None
    if only_epithets:
        required(table, GENUS)
        below = known(table, SUBSPECIES)
        names = [name and f"{name} {more}".strip() for name, more in zip(names, below, strict=True)]
    elif as_written:  # only a plain epithet gets its genus
        rows = zip(names, genera, strict=True)
        return [f"{g} {name}" if g and _is_epithet(name, g) else name for name, g in rows], genera
    elif table.key(*GENUS) is None:  # `species` may be the epithet of a `scientificName`
        others = zip(names, known(table, FULL_NAME[1:]), strict=True)
        names = [whole if name in whole.split()[1:2] else name for name, whole in others]
    # Museum tables often keep the genus and the epithet in two columns.
    pairs = {(name, genus) for name, genus in zip(names, genera, strict=True) if name and genus}
    named = {(name, genus) for name, genus in pairs if not is_undetermined(name)}
    words = [name for name, _ in {(n, name_key(g)) for n, g in named} if _lacks_a_genus(name)]
    are_epithets = (
        only_epithets
        or len(set(words)) < len(words)  # one name under two genera
        or sum(_is_epithet(*pair) for pair in named) > len(named) / 2
    )
    whole = {
        (name, genus): f"{genus} {name}"
        for name, genus in pairs
        if _is_epithet(name, genus)
        or re.match(r"(?:sp|cf|aff|nr)[. ]", name)
        or (are_epithets and name_key(genus_of(name)) != name_key(genus) and _lacks_a_genus(name))
    }
    return [whole.get(pair, pair[0]) for pair in zip(names, genera, strict=True)], genera


def _is_epithet(name: str, genus: str) -> bool:
    return name.islower() and name.strip(".").replace("-", "").isalpha() and name != genus


def _lacks_a_genus(name: str) -> bool:
    return name[0].islower() or name.isalpha()


def known(table: Table, names: Sequence[str]) -> list[str]:
    """Return each row's first cell under these names that says something."""
    keys = [column_key(name) for name in table.header]
    places = [at for name in map(column_key, names) for at, key in enumerate(keys) if key == name]
    empty = _NO_VALUE | _NOT_KNOWN
    found = (
        next((row[at] for at in places if row[at].lower().rstrip(".") not in empty), "")
        for row in table.rows
    )
    # A no-break space or a full-width digit must not make another specimen.
    return [" ".join(unicodedata.normalize("NFKC", cell).split()) for cell in found]


def views(table: Table) -> list[str]:
    found = (view.casefold().rstrip(".") for view in known(table, VIEW))
    return [_SIDE.sub(lambda side: {"d": "dorsal", "v": "ventral"}[side[0]], v) for v in found]


def plain_sex(text: str) -> str:
    word = text.strip(".\ufe0e\ufe0f").casefold()
    return "" if word in _NO_VALUE | _NOT_KNOWN else _SEXES.get(word, word)


def others(table: Table, *used: str | None) -> dict[str, list[str]]:
    """Return the columns that have no field of their own, by key, with `sex` in plain words."""
    found: dict[str, list[str]] = {}
    for at, key in enumerate(map(column_key, table.header)):
        if key not in found and key not in ("", "specimen", "view", *used):
            found[key] = [row[at] for row in table.rows]
    if found.keys() & set(SEX):
        found["sex"] = list(map(plain_sex, known(table, SEX)))
    return found


def specimens(table: Table) -> list[str]:
    """Return each row's specimen, after its owner's code where two owners use one number."""
    numbers = bare_numbers = known(table, SPECIMEN)
    for names in reversed(OWNER):
        owners = known(table, names)
        sharing = defaultdict(set)
        for number, owner in zip(bare_numbers, owners, strict=True):
            if number and owner:
                sharing[number].add(spelling_key(owner))
        numbers = [
            f"{owner}:{number}" if owner and len(sharing[bare]) > 1 else number
            for number, bare, owner in zip(numbers, bare_numbers, owners, strict=True)
        ]
    return numbers
