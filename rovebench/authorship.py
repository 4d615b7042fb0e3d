"""Taking the authors, and an Open Tree id, off a Latin name. See docs/files.md."""

import functools
import re
import unicodedata

_LONGEST_NAME = 300
_OPEN_TREE_ID = re.compile(r"(?<=\S)[ _]ott\d+$")
_GENUS = re.compile(r"\u00d7?[A-Z][a-z\u00e0-\u00ff-]+")
_EPITHET = re.compile(r"\u00d7?[a-z\u00e0-\u00ff][a-z\u00e0-\u00ff-]+")
_RANKS = frozenset({"subsp", "ssp", "var", "subvar", "f", "fo", "forma", "nothosubsp"})
_QUALIFIERS = frozenset({"x", "\u00d7", "cf", "aff", "nr"})
_PARTICLES = frozenset(
    {"da", "de", "del", "della", "den", "der", "des", "di", "dos", "du", "la", "le", "ten", "ter"}
    | {"van", "von", "y", "zu", "zur", "&", "and", "et", "ex", "in", "al", "f", "fil"}
)
_SURNAME = re.compile(r"(?:d['\u2019]|de|von|van)?([^\W\d])(?:[^\W\d]|[.'\u2019-])*")
_YEAR = re.compile(r"(?:1[789]|20)\d\d[a-z]?")
# An abbreviation, two authors, a year after a comma or in brackets, or a name after brackets.
_PLAINLY_AUTHORS = re.compile(r"\.| (?:&|et|ex) |, ?\[?\d|\d[)\]]|\) \w")


@functools.lru_cache(maxsize=2**16)
def without_authorship(name: str, *, doubtful: bool = False) -> str:
    """Return the name with all its parts but no authors, or unchanged if it is no Latin name.

    A lone capitalised word may be an author (`Betula pendula Roth`), but also a place or a kind
    of bird. That, a subgenus and a genus's authors go only with `doubtful`.
    """
    if len(name) > _LONGEST_NAME:
        return name
    text = _OPEN_TREE_ID.sub("", unicodedata.normalize("NFC", name).strip())
    words = re.sub(r"^(['\"])(.*)\1$", r"\2", text).replace("_", " ").split()
    if len(words) < 2 or not _GENUS.fullmatch(words[0]):
        return text

    has_subgenus = len(words) > 2 and re.fullmatch(r"\([A-Z][a-z]+\)", words[1])
    start = 2 if has_subgenus else 1
    if not _starts_a_part(words, start):
        is_genus = doubtful and _are_authors(words[1:]) and _PLAINLY_AUTHORS.search(text)
        return words[0] if is_genus else text

    kept, at = words[: 1 if doubtful else start], start
    while at < len(words):
        end = at
        while end < len(words) and not _starts_a_part(words, end):
            end += 1
        run = words[at:end]
        plain = run and (
            _PLAINLY_AUTHORS.search(" ".join(run)) or ("_" not in text and _YEAR.fullmatch(run[-1]))
        )
        # After `x` stands a hybrid's other parent, and after `sensu`, what sets a name apart.
        is_named = kept[-1].rstrip(".") in _RANKS | _QUALIFIERS | {
            "sp",
            "spp",
            "spec",
            "non",
            "nec",
            "sensu",
        }
        if is_named or not ((plain or doubtful) and _are_authors(run)):
            kept += run
        kept += words[end : end + 1]
        at = end + 1
    return text if kept == words else " ".join(kept)


def _starts_a_part(words: list[str], at: int) -> bool:
    """Tell an epithet, a rank or a qualifier from a word of an author's name."""
    word, following = words[at], words[at + 1 : at + 2]
    if word.rstrip(".") in _RANKS:  # `f.` is also `filius`, as in `Hook. f.`
        return (
            bool(following and _EPITHET.fullmatch(following[0])) and following[0] not in _PARTICLES
        )
    return word.rstrip(".") in _QUALIFIERS or (
        bool(_EPITHET.fullmatch(word)) and word not in _PARTICLES
    )


def _are_authors(run: list[str]) -> bool:
    words = re.sub(r"[()\[\],]", " ", " ".join(run)).split()
    surnames = [word for word in words if _is_surname(word)]
    return bool(surnames) and all(
        word in surnames or word.rstrip(".") in _PARTICLES or _YEAR.fullmatch(word)
        for word in words
    )


def _is_surname(word: str) -> bool:
    match = _SURNAME.fullmatch(word)
    # Capitals alone are a collection's or a specimen's code, unless they abbreviate, as `DC.` does.
    return bool(match and match[1].isupper() and ("." in word or not word.isupper()))
