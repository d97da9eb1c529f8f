"""The options that say how to read a table, shared by every command that takes one."""

import functools
from collections.abc import Callable
from typing import Any

import click

_OPTIONS = {
    "alphabet": click.option("--alphabet", help="dna, rna, protein, binary, or the letters."),
    "wild_type": click.option("--wild-type", metavar="SEQ", help="The reference sequence."),
}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reading flags, and pass those given as `reading`, for `read_measurements`."""

    @functools.wraps(command)
    def collect(*args: Any, **options: Any) -> Any:
        given = {name: options.pop(name) for name in _OPTIONS}
        reading = {name: value for name, value in given.items() if value not in (None, (), False)}
        return command(*args, reading=reading, **options)

    for option in reversed(_OPTIONS.values()):
        collect = option(collect)
    return collect
