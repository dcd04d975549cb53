"""Estimates as Markdown tables, aligned so that they also read well in a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len

from pairsmith.evals.metrics import METRICS
from pairsmith.stats import Estimate


def figure(name: str, value: float | None, *, signed: bool = False) -> str:
    """Shares are percentages, and their differences percentage points."""
    sign = "+" if signed else ""
    if value is None:
        return "n/a"
    if METRICS[name].unit == "share":
        return f"{100 * value:{sign}.1f}" + ("" if signed else "%")
    return f"{value:{sign}.{3 if METRICS[name].unit == 'score' else METRICS[name].decimals}f}"


def interval(name: str, estimate: Estimate, *, signed: bool = False) -> str:
    if estimate.low is None:
        return "n/a"
    return f"{figure(name, estimate.low, signed=signed)} to {figure(name, estimate.high, signed=signed)}"


def excerpt(text: str, length: int = 60) -> str:
    """The start of a user's text, on one line and without the characters that steer a terminal."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= length else line[: length - 1] + "…"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    escapes = str.maketrans({mark: f"\\{mark}" for mark in "\\|<[`"})
    cells = [[excerpt(cell, 100).translate(escapes) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in cells
    )
