"""Matching taxon names between folders, tables and trees. See docs/files.md."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from rovebench.authorship import have_same_authors, is_cited, without_authorship

_QUOTES = re.compile("['\"`\u2018\u2019\u201c\u201d]")
_GAPS = re.compile(r"[\s_]+")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NO_NAME = (
    "ind[eé]t|indetermin(?:ate|ado)|undet|undetermined|unid|unident|unidentified|unknown|unbestimmt"
    "|unlabell?ed|unnamed|unsorted|not (?:identified|determined)|no id|tbd"
)
_UNDETERMINED = re.compile(
    r"|na|n/a|#n/a|n d|nan|<na>|null|none|[-\u2013\u2014]+"
    rf"|(?:(?:cf |aff )?[^\W\d]+\?? (?:\([^\W\d]+\) )?)?(?:(?:gen|genus|et|{_NO_NAME}) )*"
    rf"(?:s?spp?|spec|species|\?+|{_NO_NAME})(?: (?:\?+|juv|larva|[\u2640\u2642]|{_NO_NAME}))?"
    rf"|(?:{_NO_NAME}) [^\W\d]+(?: spp?)?"
)
# Outside a collection these may name a class, as `none` and `high spec` do.
_EVERYDAY = re.compile(
    "na|nan|null|tbd|(?:unknown|unlabell?ed|unnamed|unsorted)(?: [^ ]+)?|[^ ]+ (?:unknown|unsorted)"
)
_BINOMIAL = re.compile(r"([A-Z][a-z]+)[ _][a-z]")
AS_WRITTEN = "To have every name taken as written, put `names: as-written` in dataset.yaml."


def spelling_key(name: str) -> str:
    """Return what is left of a name without letter case, quotes, and the kind of word gap.

    Fingerprints, splits and seeded draws depend on this exact recipe.
    """
    # macOS stores accents decomposed, while tree files hold them composed.
    folded = unicodedata.normalize("NFKC", name).casefold()
    return _GAPS.sub(" ", _QUOTES.sub("", folded)).strip()


def name_key(name: str) -> str:
    """Return what all names of one taxon share: the spelling, without plain authorship."""
    return spelling_key(without_authorship(name))


def is_undetermined(name: str) -> bool:
    """Tell `indet.`, `Papilio sp.` or a blank from a name, which `Papilio sp. 1` is."""
    # Brackets may stay around a subgenus.
    words = spelling_key(re.sub(r"\(([^()]*)\)\s*$", r" \1", re.sub(r"[.,\[\]]", " ", name)))
    return bool(_UNDETERMINED.fullmatch(words))


def undetermined_among(names: Collection[str]) -> set[str]:
    """Return the marks of doubt. An everyday word is one only beside mostly Latin names."""
    vague = set(filter(is_undetermined, names))
    genera = [found[1].lower() for name in {*names} - vague if (found := _BINOMIAL.match(name))]
    are_latin = len(genera) > (len(names) - len(vague)) / 2

    def is_doubt(key: str) -> bool:
        taxon, _, last = key.rpartition(" ")
        if taxon and last in ("spec", "species"):
            return taxon in genera or taxon.endswith(("idae", "inae", "aceae"))
        return key != "none" and (are_latin or not _EVERYDAY.fullmatch(key))

    return {name for name in vague if is_doubt(spelling_key(name))}


def printable(name: str) -> str:
    """Return a name that fits one line of a file: a break is a space, any other control a code."""
    return _CONTROLS.sub(lambda mark: " " if mark[0].isspace() else ascii(mark[0])[1:-1], name)


def genus_of(species: str) -> str:
    """Return the first word of a species name."""
    return _GAPS.split(_QUOTES.sub("", species).strip("_ "))[0]


def key_among(names: Iterable[str], *, as_written: bool = False) -> Callable[[str], str]:
    """Return a key that drops authors, except where they alone keep two of these names apart."""
    if as_written:
        return spelling_key
    groups = _grouped(set(map(str, names)), name_key)
    shared = {key for key, group in groups.items() if len(set(map(spelling_key, group))) > 1}
    return lambda name: spelling_key(name) if name_key(name) in shared else name_key(name)


def genus_lookup(
    stated: Mapping[str, str] | None, *, as_written: bool = False
) -> Callable[[str], str]:
    """Return what finds a species' genus: the stated one, or else its name's first word."""
    key = key_among(stated or (), as_written=as_written)
    by_key = {key(species): genus for species, genus in (stated or {}).items()}
    return lambda species: by_key.get(key(species)) or genus_of(species)


def repeated_names(names: Iterable[str]) -> list[list[str]]:
    """Return each group of names that are spelled alike. Homonyms differ in their authors."""
    return [group for group in _grouped(names, spelling_key).values() if len(group) > 1]


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Return groups of names that are kept apart, but differ only by stops or a possible author."""
    groups = _grouped(names, lambda name: _bare_key(name.strip(".,;")))
    return [
        group for key, group in groups.items() if len(group) > 1 and key in map(name_key, group)
    ]


def species_keys(names: Iterable[str], *, made_apart: bool = False) -> dict[str, str]:
    """Give each name a key, which it shares only with the plain spellings of the same species.

    Names that someone `made_apart`, as folders are, also need a sure citation among them.
    """
    keys: dict[str, str] = {}
    for key, group in _grouped(set(names), name_key).items():
        is_one = len(set(map(spelling_key, group))) > 1 and have_same_authors(group)
        is_one = is_one and (not made_apart or any(map(is_cited, group)))
        keys |= {name: key if is_one else spelling_key(name) for name in group}
    return keys


def one_spelling(names: Collection[str]) -> tuple[str, ...]:
    """Return the names, with the first in the alphabet for all that differ just in authorship."""
    keys = species_keys(map(str, names))
    groups = _grouped(sorted(keys), keys.__getitem__)
    first = {
        name: group[0]
        for group in groups.values()
        for name in group
        if spelling_key(name) != spelling_key(group[0])
    }
    return tuple(first.get(name, name) for name in names)


def merged_names(keys: Mapping[str, str]) -> list[str]:
    """Describe each set of spellings that share a key."""
    tidy = {unicodedata.normalize("NFC", name).strip(): key for name, key in keys.items()}
    groups = _grouped(tidy, tidy.__getitem__)
    return sorted(" = ".join(sorted(same)) for same in groups.values() if len(same) > 1)


def match_names(
    names: Iterable[str], candidates: Iterable[str], *, as_written: bool = False
) -> dict[str, str]:
    """Map each name to the candidate that means the same taxon, leaving out those with none.

    Names that are spelled differently match only if neither has a rival, and their authors agree.
    """
    names = list(dict.fromkeys(names))
    key_of = {name: spelling_key(name) for name in names}
    offered = {spelling_key(candidate): candidate for candidate in candidates}
    wanted = {key: name for name, key in key_of.items()}
    found = {key: offered[key] for key in wanted if key in offered}
    for key in (name_key, _bare_key):
        if as_written or len(found) in (len(wanted), len(offered)):
            break
        partners = _grouped(offered.values(), key)
        for shared, (name, *rivals) in _grouped(wanted.values(), key).items():
            pair = [name, *partners[shared]]
            # Two doubtful endings, as in `Black billed Cuckoo` and `Magpie`, are no match.
            is_sure = not rivals and len(pair) == 2 and shared in map(name_key, pair)
            if is_sure and have_same_authors(pair):
                found.setdefault(key_of[name], pair[1])
    return {name: found[key_of[name]] for name in names if key_of[name] in found}


def near_matches(name: str, candidates: Iterable[str]) -> list[str]:
    """Return up to three candidates that look like a misspelling of the name, closest first."""
    by_key = {name_key(candidate): candidate for candidate in candidates}
    return [by_key[key] for key in difflib.get_close_matches(name_key(name), by_key, cutoff=0.75)]


def _bare_key(name: str) -> str:
    return spelling_key(without_authorship(name, doubtful=True))


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups
