"""FastAPI ignores an unknown field, and keeps only the last of a repeated one. Refuse both."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, get_origin

from fastapi import Request, params
from pydantic.fields import FieldInfo
from starlette.datastructures import ImmutableMultiDict

from rovebench.errors import InputError, listing


def is_upload(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def refuse_unread_fields(request: Request) -> None:
    if "/v1/" not in request.url.path:  # links to pages gather parameters on their way
        return
    route = request.scope["route"]
    known = {field.alias: field.field_info for field in route.dependant.query_params}
    _check("query parameter", request.query_params, known)
    if route.body_field and isinstance(form := route.body_field.field_info, params.Form):
        _check("form field", await request.form(), getattr(form.annotation, "model_fields", {}))


def _check(kind: str, given: ImmutableMultiDict[str, Any], known: Mapping[str, FieldInfo]) -> None:
    for name, count in Counter(name for name, _ in given.multi_items()).items():
        if name not in known:
            takes = listing(known, len(known)) if known else "none"
            raise InputError(f"There is no {kind} {name[:80]!r}. This route takes {takes}.")
        if count > 1 and get_origin(known[name].annotation) is not list:
            raise InputError(f"The {kind} {name!r} is given {count} times. Give it once.")
