"""Reading labels from a photo's path, by a pattern such as `images/{species}/*.jpg`."""

import re
from collections.abc import Mapping
from pathlib import Path

_FIELDS = {
    "species": "[^/]+",
    "specimen": "[^/]+",
    # Two words, apart by spaces, underscores or just a capital.
    "binomial": "[A-Za-z][a-z]++[ _]*+[A-Za-z][a-z]++",
}
_MOST_WILDCARDS = 3  # each multiplies the ways to match a name


def tail(file: Path, parts: int) -> str:
    """Return the end of a path: archives and clones each put their own folders in front."""
    return "/".join(file.parts[-parts:])


class FilePattern:
    def __init__(self, text: str, views: Mapping[str, str]) -> None:
        self.parts, self._views = text.count("/") + 1, views
        self.fields: set[str] = set()
        forms = _FIELDS | ({"view": "|".join(map(re.escape, views))} if views else {})
        pieces = []
        for piece in re.split(r"(\*|\{[^{}]*\})", text):
            field = piece[1:-1]
            if not piece.startswith("{"):
                pieces.append("[^/]*" if piece == "*" else re.escape(piece))
            elif field in forms and field not in self.fields:
                self.fields.add(field)
                pieces.append(f"(?P<{field}>{forms[field]})")
            else:
                raise ValueError(
                    f"photos.files cannot hold {piece}. Use each at most once: {{species}}, "
                    "{binomial}, {specimen} and, with `views`, {view}"
                )
        if views and "view" not in self.fields:
            raise ValueError("photos.files must hold {view}, since there are `views`")
        if text.count("*") + len(self.fields & {"species", "specimen"}) > _MOST_WILDCARDS:
            raise ValueError(
                f"photos.files has over {_MOST_WILDCARDS} of *, {{species}} and {{specimen}}"
            )
        self._expression = re.compile("".join(pieces))

    def labels(self, file: Path) -> dict[str, str] | None:
        """Return the species, specimen and view that the path gives, or None if it is no match."""
        if not (match := self._expression.fullmatch(tail(file, self.parts))):
            return None
        labels = match.groupdict()
        if binomial := labels.pop("binomial", None):
            labels["species"] = "_".join(re.findall("[A-Za-z][a-z]+", binomial)).capitalize()
        if "view" in labels:
            labels["view"] = self._views[labels["view"]]
        return labels
