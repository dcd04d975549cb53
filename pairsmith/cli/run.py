"""`pairsmith run`."""

from pathlib import Path
from typing import Annotated

import typer

_EPILOG = """\b
A small FILE:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  steps:
    - {build: trace, input: seeds.jsonl}
    - {train: sft, learning_rate: 1e-4}
    - {train: dpo}
"""


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The model and the steps, as YAML, JSON or TOML.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each step.", show_default=False)],
) -> None:
    """Build, train, and compare the model before and after. Steps that are done are skipped."""
    from pairsmith import experiment
    from pairsmith.cli import display

    result = experiment.run(file, out, watching=display.live_progress)
    print(f"{result.verdict}\n\nThe model is in {result.model}. Open {result.page} to read its answers.")


def register(app: typer.Typer) -> None:
    app.command(epilog=_EPILOG)(run)
