"""Prints the public names, arguments, flags and settings. A release's list is kept in its folder as interface.txt."""

import inspect

from typer.main import get_command

import pairsmith
from pairsmith.cli.main import app
from pairsmith.evals.settings import EvalSettings
from pairsmith.schemas.settings import flat_fields


def interface():
    for name in pairsmith.__all__:
        value = getattr(pairsmith, name)
        yield f"pairsmith.{name}"
        if inspect.isfunction(value) or value is pairsmith.Recipe:
            for place, argument in enumerate(inspect.signature(value).parameters.values()):
                position = f" at {place}" if argument.kind is argument.POSITIONAL_OR_KEYWORD else ""
                yield f"pairsmith.{name}({argument.name}{position})"
    for name, command in get_command(app).commands.items():
        yield from (f"pairsmith {name} {flag}" for parameter in command.params for flag in parameter.opts)
    for command, settings in (("build", pairsmith.BuildSettings), ("eval", EvalSettings)):
        yield from (f"{command} --set {name}" for name, _ in flat_fields(settings))


if __name__ == "__main__":
    print("\n".join(interface()))
