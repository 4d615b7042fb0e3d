"""Typer keeps only the last value of a repeated flag. Refuse such a command instead."""

from copy import copy
from typing import Any

from typer.core import TyperGroup, TyperOption

from rovebench.errors import InputError, listing


class SingleValueGroup(TyperGroup):
    """As the class of the outermost group, this covers every command below it."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        inner, own = command, rest
        while isinstance(inner, TyperGroup) and own:
            inner, own = inner.get_command(ctx, own[0]), own[1:]
        if inner:
            _refuse_repeats(inner, own)
        return name, command, rest


def _refuse_repeats(command: Any, args: list[str]) -> None:
    """Parse the arguments as if every flag gathered its values, and see what each gathers."""
    gathering = copy(command)
    gathering.params = [copy(parameter) for parameter in command.params]
    flags = [
        flag for flag in gathering.params if isinstance(flag, TyperOption) and not flag.multiple
    ]
    for flag in flags:
        flag.multiple = True
    # Other faults are left to the real parser, which explains them.
    context = gathering.context_class(gathering, resilient_parsing=True)
    given, _, _ = gathering.make_parser(context).parse_args(list(args))
    for flag in flags:
        values = list(dict.fromkeys(given.get(flag.name, ())))
        if len(values) > 1 and flag.is_flag:
            raise InputError(f"{flag.opts[0]} and {flag.secondary_opts[0]} disagree. Give one.")
        if len(values) > 1:
            raise InputError(
                f"{flag.opts[0]} takes one value, but is given {listing(map(repr, values))}. "
                "Give it once."
            )
