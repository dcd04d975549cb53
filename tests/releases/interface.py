"""Prints the public names, arguments, flags and settings. A release's list is kept in its folder as interface.txt."""

import inspect
import pkgutil
from importlib import import_module

from typer.main import get_command

import pairsmith
from pairsmith.cli.main import app
from pairsmith.evals.settings import EvalSettings
from pairsmith.schemas.settings import flat_fields


def _names(package):
    for name in getattr(package, "__all__", ()):
        value, path = getattr(package, name), f"{package.__name__}.{name}"
        yield path
        if inspect.isfunction(value) or value is pairsmith.Recipe:
            for place, argument in enumerate(inspect.signature(value).parameters.values()):
                position = f" at {place}" if argument.kind is argument.POSITIONAL_OR_KEYWORD else ""
                yield f"{path}({argument.name}{position})"


def interface():
    yield from _names(pairsmith)
    for found in pkgutil.walk_packages(pairsmith.__path__, "pairsmith."):
        if found.ispkg:
            yield from _names(import_module(found.name))
    for name, command in get_command(app).commands.items():
        yield from (f"pairsmith {name} {flag}" for parameter in command.params for flag in parameter.opts)
    for command, settings in (("build", pairsmith.BuildSettings), ("eval", EvalSettings)):
        yield from (f"{command} --set {name}" for name, _ in flat_fields(settings))


if __name__ == "__main__":
    print("\n".join(interface()))
