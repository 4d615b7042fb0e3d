"""YAML files as people type and paste them."""

import re
from pathlib import Path

import yaml

from rovebench.errors import InputError
from rovebench.files import read_text

# Web pages and word processors put no-break spaces where YAML needs plain ones. Inside a value,
# which may be a path, they stay.
_GAP = r"[ \u00a0\u2000-\u200a\u202f\u3000]"
_GAPS = re.compile(rf"(?:^|(?<=[:,#\[{{-])){_GAP}+|(?<!{_GAP}){_GAP}++(?=$|[#:\]}}])", re.MULTILINE)


def read_yaml(path: Path, *, most_bytes: int) -> yaml.Node | None:
    """Return the file's nodes, which build no objects and keep a key that is repeated."""
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is over {most_bytes:,} bytes, too large for a file of settings.")
    text = _GAPS.sub(lambda gap: " " * len(gap[0]), read_text(path))
    try:
        return yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = str(error).replace('in "<unicode string>", ', "")
        raise InputError(
            f"{path} is not valid YAML: {cause}\nWrite one setting a line, as `name: value`, and "
            "indent with spaces."
        ) from None
