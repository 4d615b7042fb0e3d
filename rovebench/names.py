"""Matching taxon names between folders, tables and trees."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

_QUOTES = re.compile("['\"`\u2018\u2019\u201c\u201d]")
_GAPS = re.compile(r"[\s_]+")


def name_key(name: str) -> str:
    """Return what is left of a name without letter case, quotes, and the kind of word gap."""
    # macOS stores accents decomposed, while tree files hold them composed.
    folded = unicodedata.normalize("NFKC", name).casefold()
    return _GAPS.sub(" ", _QUOTES.sub("", folded)).strip()


def genus_of(species: str) -> str:
    """Return the first word of a species name."""
    return _GAPS.split(_QUOTES.sub("", species).strip("_ "))[0]


def genus_lookup(stated: Mapping[str, str] | None) -> Callable[[str], str]:
    """Return what finds a species' genus: the stated one, or else its name's first word."""
    by_key = {name_key(species): genus for species, genus in (stated or {}).items()}
    return lambda species: by_key.get(name_key(species)) or genus_of(species)


def repeated_names(names: Iterable[str]) -> list[list[str]]:
    """Return each group of two or more names that mean the same taxon."""
    groups = defaultdict(list)
    for name in names:
        groups[name_key(name)].append(name)
    return [group for group in groups.values() if len(group) > 1]


def match_names(names: Iterable[str], candidates: Iterable[str]) -> dict[str, str]:
    """Map each name to the candidate that means the same taxon, leaving out those with none."""
    by_key = {name_key(candidate): candidate for candidate in candidates}
    return {name: by_key[key] for name in names if (key := name_key(name)) in by_key}


def near_matches(name: str, candidates: Iterable[str]) -> list[str]:
    """Return up to three candidates that look like a misspelling of the name, closest first."""
    by_key = {name_key(candidate): candidate for candidate in candidates}
    return [by_key[key] for key in difflib.get_close_matches(name_key(name), by_key, cutoff=0.75)]
