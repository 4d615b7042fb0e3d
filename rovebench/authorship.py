"""Taking the authors, and an Open Tree id, off a Latin name. See docs/files.md."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable

_LONGEST_NAME = 300
# Open Tree also says which homonym it means, as in `Morus_(genus_in_Opisthokonta)_ott4`.
_OPEN_TREE_ID = re.compile(r"(?<=\S)(?:[ _][(-][a-z]+[ _]in[ _][\w ]+[)-])?[ _]ott[ _:]?\d+$")
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")  # as pasted from a web page
_REMARK = re.compile(r",? (?:nom\. [a-z]+\.?|emend\.)(?= |$)|(?<=\d{4})(?:-\d+|: ?\d+)")
_GENUS = re.compile(r"\u00d7?[A-Z][a-z\u00e0-\u00ff-]+")
_EPITHET = re.compile(r"\u00d7?[a-z\u00e0-\u00ff][a-z\u00e0-\u00ff-]+")
_RANKS = frozenset({"subsp", "ssp", "var", "subvar", "f", "fo", "forma", "nothosubsp"})
_QUALIFIERS = frozenset({"x", "\u00d7", "cf", "aff", "nr"})
# After these stands a hybrid's other parent, or what sets a name apart.
_BEFORE_A_NAME = _RANKS | _QUALIFIERS | {"sp", "spp", "spec", "non", "nec", "sensu"}
_PARTICLES = frozenset(
    {"da", "de", "del", "della", "den", "der", "des", "di", "do", "dos", "du", "la", "le", "ten"}
    | {
        "ter",
        "van",
        "van't",
        "von",
        "y",
        "zu",
        "zur",
        "&",
        "and",
        "et",
        "ex",
        "in",
        "al",
        "f",
        "fil",
    }
)
_SURNAME = re.compile(r"(?:d['\u2019]|de|von|van)?([^\W\d])(?:[^\W\d]|[.'\u2019-])*")
_YEAR = re.compile(r"(?:1[789]|20)\d\d[a-z]?")
# An abbreviation, two authors, a year after a comma or in brackets, or a name after brackets.
_PLAINLY_AUTHORS = re.compile(r"\.| (?:&|and|et|ex) |[,;] ?\[?\d|\d[)\]]|\) \w")
# Nobody names a place or a model so: `Cramer, 1775`, `L.`, or an Open Tree id.
_CITATION = re.compile(r", ?\[?\d{4}|\bL\.\)?$|ott\W?\d+$")
_INITIAL = re.compile(r"\b[A-Z]\. ?(?=[A-Z&])")
_MOST_SPELLINGS = 100


@functools.lru_cache(maxsize=2**16)
def without_authorship(name: str, *, doubtful: bool = False) -> str:
    """Return the name with all its parts but no authors, or unchanged if it is no Latin name.

    A lone capitalised word may be an author (`Betula pendula Roth`), but also a place or a kind
    of bird. That, a subgenus and a genus's authors go only with `doubtful`.
    """
    if len(name) > _LONGEST_NAME:
        return name
    text = _OPEN_TREE_ID.sub("", unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).strip())
    spaced = re.sub(r"^(['\"])(.*)\1$", r"\2", text).replace("_", " ")
    words = re.sub(r"^(\S+ [a-z-]+)(?:,|(?=\())", r"\1 ", spaced).split()  # `Aus albus(L.)`
    if len(words) < 2 or not _GENUS.fullmatch(words[0]):
        return text

    has_subgenus = len(words) > 2 and re.fullmatch(r"\([A-Z][a-z]+\)", words[1])
    start = 2 if has_subgenus else 1
    if not _starts_a_part(words, start):
        is_genus = doubtful and _are_authors(" ".join(words[1:])) and _PLAINLY_AUTHORS.search(text)
        return words[0] if is_genus else text

    kept, at = words[: 1 if doubtful else start], start
    while at < len(words):
        end = at
        while end < len(words) and not _starts_a_part(words, end):
            end += 1
        run = words[at:end]
        authors = _REMARK.sub("", " ".join(run))
        plain = _PLAINLY_AUTHORS.search(authors) or (
            "_" not in text and _YEAR.fullmatch(authors.split(" ")[-1])
        )
        if kept[-1].rstrip(".") in _BEFORE_A_NAME or not (
            (plain or doubtful) and _are_authors(authors)
        ):
            kept += run
        kept += words[end : end + 1]
        at = end + 1
    return text if kept == words else " ".join(kept)


def is_cited(name: str) -> bool:
    return bool(_CITATION.search(name.replace("_", " ")))


def have_same_authors(names: Iterable[str]) -> bool:
    """Tell whether spellings of one name agree, as `L.`, `Linnaeus, 1758` and no author do."""
    endings = set(map(_ending, names))
    pairs = itertools.combinations(endings, 2)
    return len(endings) <= _MOST_SPELLINGS and all(itertools.starmap(_endings_agree, pairs))


def _ending(name: str) -> str:
    """Return the words that may be authors, without accents."""
    parts = without_authorship(name, doubtful=True).replace("_", " ").split()
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).replace("_", " ")
    text = re.sub(r"^\S+ \(\w+\) ", "", text.strip("'\" "))  # a subgenus
    text = re.sub(r"\bLinn[eé]\b", "Linnaeus", text)
    text = " ".join(word for word in _REMARK.sub("", text).split() if word.strip(",") not in parts)
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def _endings_agree(one: str, other: str) -> bool:
    for number in (r"\b\d{4}", r"ott\W?(\d+)"):
        first, second = (set(re.findall(number, text)) for text in (one, other))
        if first and second and not first & second:
            return False
    # Initials may be left out, but `N. Peru` is not `S. Peru`.
    if not (_INITIAL.search(one) and _INITIAL.search(other)):
        one, other = _INITIAL.sub("", one), _INITIAL.sub("", other)
    ours, theirs = (
        [word for word in re.findall(r"[^\W\d]+\.?", text) if not word.islower()]
        for text in (one, other)
    )
    return not (ours and theirs) or (
        len(ours) == len(theirs)
        and all(_stands_for(a, b) or _stands_for(b, a) for a, b in zip(ours, theirs, strict=True))
    )


def _stands_for(short: str, long: str) -> bool:
    """Tell whether a word is the other, or abbreviates it, as `Hbn.` does `Hubner`."""
    if not short.endswith(".") or long.isupper():
        return short.rstrip(".").lower() == long.rstrip(".").lower()
    letters = iter(long.lower())
    return short[0] == long[0] and all(letter in letters for letter in short[:-1].lower())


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


def _are_authors(text: str) -> bool:
    if re.search(r"[a-z] [A-Z]\.$", text) and not re.search(r"\b(?:et|ex|in|and) [A-Z]\.$", text):
        return False  # `Clade A.`
    words = re.sub(r"[()\[\],;:]", " ", text).split()
    # Capitals alone are a code, unless they abbreviate, as `DC.` does, or are cited with a year.
    has_year = re.search(r", ?\[?\d{4}|\d{4}\)", text)
    surnames = [
        word
        for word in words
        if (match := _SURNAME.fullmatch(word))
        and match[1].isupper()
        and (has_year or "." in word or not word.isupper())
    ]
    return bool(surnames) and all(
        word in surnames or word.rstrip(".") in _PARTICLES or _YEAR.fullmatch(word)
        for word in words
    )
