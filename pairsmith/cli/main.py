"""The `pairsmith` command. Commands import what they run only when they run, which keeps `--help` quick."""

import sys

import typer

from pairsmith.cli import evaluate, train
from pairsmith.errors import PairsmithError

app = typer.Typer(
    help="Build preference data whose labels can be checked, and train on it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
train.register(app)
evaluate.register(app)


@app.callback()
def _commands() -> None:
    """Keeps every command a subcommand, however few there are."""


def main() -> None:
    try:
        app()
    except PairsmithError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
