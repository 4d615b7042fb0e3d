"""Matching taxon names between folders, tables and trees. See docs/files.md."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from rovebench.authorship import without_authorship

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


def printable(name: str) -> str:
    """Return a name that fits one line of a file: a break is a space, any other control a code."""
    return _CONTROLS.sub(lambda mark: " " if mark[0].isspace() else ascii(mark[0])[1:-1], name)


def genus_of(species: str) -> str:
    """Return the first word of a species name."""
    return _GAPS.split(_QUOTES.sub("", species).strip("_ "))[0]


def genus_lookup(stated: Mapping[str, str] | None) -> Callable[[str], str]:
    """Return what finds a species' genus: the stated one, or else its name's first word."""
    by_key = {name_key(species): genus for species, genus in (stated or {}).items()}
    return lambda species: by_key.get(name_key(species)) or genus_of(species)


def repeated_names(names: Iterable[str]) -> list[list[str]]:
    """Return each group of names that are spelled alike. Homonyms differ in their authors."""
    return [group for group in _grouped(names, spelling_key).values() if len(group) > 1]


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Return groups of names that are kept apart, but differ only by stops or a possible author."""
    groups = _grouped(names, lambda name: _bare_key(name.strip(".,;")))
    return [
        group for key, group in groups.items() if len(group) > 1 and key in map(name_key, group)
    ]


def merged_names(names: Iterable[str]) -> list[str]:
    """Describe each set of spellings that are taken as one name."""
    groups = _grouped({unicodedata.normalize("NFC", name).strip() for name in names}, name_key)
    return sorted(" = ".join(sorted(same)) for same in groups.values() if len(same) > 1)


def match_names(names: Iterable[str], candidates: Iterable[str]) -> dict[str, str]:
    """Map each name to the candidate that means the same taxon, leaving out those with none.

    Names that are spelled differently match only if neither has a rival.
    """
    names = list(dict.fromkeys(names))
    key_of = {name: spelling_key(name) for name in names}
    offered = {spelling_key(candidate): candidate for candidate in candidates}
    wanted = {key: name for name, key in key_of.items()}
    found = {key: offered[key] for key in wanted if key in offered}
    for key in (name_key, _bare_key):
        if len(found) in (len(wanted), len(offered)):
            break
        partners = _grouped(offered.values(), key)
        for shared, (name, *rivals) in _grouped(wanted.values(), key).items():
            pair = [name, *partners[shared]]
            # Two doubtful endings, as in `Black billed Cuckoo` and `Magpie`, are no match.
            if not rivals and len(pair) == 2 and shared in map(name_key, pair):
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
