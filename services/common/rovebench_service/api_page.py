"""An OpenAPI document as one page, with no script and no outside asset."""

import json
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("rovebench_service"), autoescape=True)
_BOUNDS = {
    "minimum": "from",
    "exclusiveMinimum": "above",
    "maximum": "up to",
    "minItems": "fewest items",
    "maxItems": "most items",
    "maxLength": "most characters",
    "default": "default",
}


def api_page(document: dict[str, Any]) -> str:
    return _TEMPLATES.get_template("api.html").render(api=document, type_of=_type_of)


def _type_of(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        name = " or ".join(map(_type_of, schema["anyOf"]))
    elif "enum" in schema:
        name = " | ".join(map(json.dumps, schema["enum"]))
    elif "items" in schema:
        name = f"[{_type_of(schema['items'])}]"
    else:
        name = "file" if "contentMediaType" in schema else schema.get("type", "any")
    notes = [
        f"{words} {json.dumps(schema[key]).removesuffix('.0')}"
        for key, words in _BOUNDS.items()
        if key in schema
    ]
    return f"{name} ({', '.join(notes)})" if notes else name
