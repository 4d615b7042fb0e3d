"""Describing the public surface, as the arguments or fields of each place in it."""

import inspect
import json
import typing
from enum import Enum, EnumType
from pathlib import Path

import httpx
import pydantic
import typer

import rovebench
from rovebench_evaluation.client import EvaluationClient
from rovebench_leaderboard.client import LeaderboardClient
from rovebench_phylogeny.client import PhylogenyClient
from tests.released import internals

SERVICES = ("leaderboard", "phylogeny", "evaluation")
_KEYED_BY_DATA = ("images_by_genus", "genera")


def _plain(value):
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Path):
        return value.as_posix()
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(mode="json")
    # A protocol goes by its name. A function's own name is internal.
    return json.loads(json.dumps(value, default=lambda other: getattr(other, "name", "...")))


def signature(function):
    arguments = {}
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        kind = parameter.kind
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            arguments["*" if kind == parameter.VAR_POSITIONAL else "**"] = {}
            continue
        found = arguments[name] = {} if kind == parameter.KEYWORD_ONLY else {"position": position}
        if kind != parameter.POSITIONAL_ONLY:
            found["by_name"] = True
        if parameter.default is parameter.empty:
            found["required"] = True
        else:
            found["default"] = _plain(parameter.default)
    return arguments


def python_names():
    places = {"Loss.forward": signature(rovebench.Loss.forward)}
    places["Loss.unit_length"] = {"value": {"is": rovebench.Loss.unit_length}}
    for name in rovebench.__all__:
        found = getattr(rovebench, name)
        if isinstance(found, type) and issubclass(found, Exception):
            places[name] = {base.__name__: {} for base in found.__mro__}
        elif callable(found):
            places[name] = signature(found)
        else:
            places[name] = {key: {"is": _plain(value)} for key, value in vars(found).items()}
    return places


def clients():
    places = {}
    for client in (LeaderboardClient, PhylogenyClient, EvaluationClient):
        for name, method in inspect.getmembers(client, inspect.isfunction):
            if name.startswith("_") and name not in ("__init__", "__enter__"):
                continue
            place = f"{client.__name__}.{name}"
            places[place] = signature(method)
            # The forms that it takes and gives. OpenAPI has some of them as mere strings.
            for argument, hint in typing.get_type_hints(method).items():
                if isinstance(hint, type) and issubclass(hint, pydantic.BaseModel):
                    fields = signature(hint)
                    given = argument == "return"
                    places[f"{place} {argument}"] = {key: {} for key in fields} if given else fields
    return places


def _command(command, place):
    arguments = {}
    positional = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        found = {"required": True} if parameter.required else {"default": _plain(parameter.default)}
        hint = typing.get_type_hints(command.callback)[parameter.name]
        if isinstance(hint, EnumType):
            found["choices"] = [choice.value for choice in hint]
        if parameter.envvar:
            found["variable"] = parameter.envvar
        if parameter.multiple or parameter.nargs == -1:
            found["repeats"] = True
        if parameter in positional:  # a user never types its name
            arguments[f"argument {positional.index(parameter) + 1}"] = found
            continue
        first, *others = [*parameter.opts, *parameter.secondary_opts]
        arguments[first] = found | {"takes_value": not parameter.is_flag}
        arguments |= {other: {} for other in others}
    yield place, arguments
    for name, below in getattr(command, "commands", {}).items():
        yield from _command(below, f"{place} {name}")


def commands():
    return dict(_command(typer.main.get_command(internals.typer_app()), "rovebench"))


def settings():
    return {
        command: {name: {"default": value} for name, value in defaults.items()}
        for command, defaults in internals.default_settings().items()
    }


def jobs():
    return {"job --json": {name: {} for name in internals.job_fields()}}


PARTS = {part.__name__: part for part in (python_names, clients, commands, settings, jobs)}


def _variants(schema, named):
    """Resolve references and unions, as the names of schemas are internal."""
    if "$ref" in schema:
        return _variants(named[schema["$ref"].rpartition("/")[2]], named)
    options = schema.get("anyOf") or schema.get("oneOf")
    return (
        [each for option in options for each in _variants(option, named)] if options else [schema]
    )


def _argument(schema, named, required):
    found = {"required": True} if required else {}
    if "default" in schema:
        found["default"] = schema["default"]
    if choices := [choice for each in _variants(schema, named) for choice in each.get("enum", ())]:
        found["choices"] = choices
    return found


def _objects(schema, named, place, *, sent):
    for variant in _variants(schema, named):
        properties, required = variant.get("properties", {}), variant.get("required", ())
        if properties:
            fields = {n: _argument(s, named, n in required) for n, s in properties.items()}
            yield place, fields if sent else {name: {} for name in fields}
        for name, inner in properties.items():
            yield from _objects(inner, named, f"{place}.{name}", sent=sent)
        for inner in (variant.get("items"), variant.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from _objects(inner, named, f"{place}[]", sent=sent)


def _route(operation, named, place):
    parameters = {
        f"{each['in']} {each['name']}": _argument(each["schema"], named, each.get("required"))
        for each in operation.get("parameters", ())
    }
    body = operation.get("requestBody", {})
    yield place, parameters | ({"body": {"required": body.get("required", False)}} if body else {})
    for kind, content in body.get("content", {}).items():
        yield from _objects(content["schema"], named, f"{place} {kind}", sent=True)
    for status, response in operation["responses"].items():
        if status.startswith("2"):
            yield f"{place} {status}", {}
            for content in response.get("content", {}).values():
                yield from _objects(content["schema"], named, f"{place} {status}", sent=False)


def routes(addresses):
    places = {}
    for service in SERVICES:
        api = httpx.get(f"{addresses[service]}/openapi.json").json()
        for path, operations in api["paths"].items():
            for method, operation in operations.items():
                place = f"{service} {method.upper()} {path}"
                places.update(_route(operation, api["components"]["schemas"], place))
    return places


def _fields(value, at=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{at}.{key}"
            if key not in _KEYED_BY_DATA:
                yield from _fields(inner, f"{at}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, f"{at}[]")


def fields_of_each(documents):
    return {name: {field: {} for field in _fields(each)} for name, each in documents.items()}
