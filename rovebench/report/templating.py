"""The pages' templates, in which users' text is escaped and a missing value is an error."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def templates() -> Environment:
    return Environment(
        loader=PackageLoader("rovebench.report"), autoescape=True, undefined=StrictUndefined
    )
