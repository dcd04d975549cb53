"""CSV, TSV and workbooks: finding the header under a title, and the separator."""

import csv
import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from pairsmith.errors import UsageError
from pairsmith.pipeline.entries import MOST_CHARACTERS, Entry, PastLimit, column_name, entry
from pairsmith.pipeline.json_files import bounded_lines

_HEADER_WITHIN = 20
_NO_SEPARATOR = "\x1f"


def _header_score(cells: Sequence[Any], known: Container[str]) -> tuple[int, int]:
    names = {column_name(cell) for cell in cells if cell is not None} - {""}
    return sum(name in known for name in names), len(names) if all(len(name) < 40 for name in names) else 0


def read_csv(stream: TextIO, known: Container[str]) -> Iterator[Entry]:
    csv.field_size_limit(MOST_CHARACTERS)
    head = list(itertools.islice(bounded_lines(stream), _HEADER_WITHIN))
    stream.seek(0)

    def score(separator: str) -> tuple[int, int]:
        return max(
            (_header_score(next(csv.reader([line], delimiter=separator), []), known) for line in head), default=(0, 0)
        )

    # With one column there is no separator, and a comma in a prompt is just a comma.
    separator = max(f"{_NO_SEPARATOR},;\t|", key=score)
    is_spaced = any(
        column_name(cell) in known and cell[0] == " " for line in head for cell in line.split(separator)[1:]
    )
    reader = csv.reader(bounded_lines(stream), delimiter=separator, skipinitialspace=is_spaced, strict=True)

    def rows() -> Iterator[tuple[int, Sequence[Any] | str]]:
        while True:
            line = reader.line_num + 1
            try:
                yield line, next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if "field limit" in str(error):
                    raise PastLimit.size(line) from None
                if reader.line_num > line:
                    raise UsageError(
                        f"line {line}: a quotation mark is not closed, so the rows after it cannot be told apart."
                    ) from None
                yield line, "a quotation mark is out of place"

    return _under_header(rows(), known)


def read_workbook(path: Path, known: Container[str], sheet: str | None) -> Iterator[Entry]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    with path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True)  # Not data_only: a prompt may start with "=".
        for each in book.worksheets:
            each.reset_dimensions()
        scores = {
            each.title: max(
                (_header_score(row, known) for row in each.iter_rows(max_row=_HEADER_WITHIN, values_only=True)),
                default=(0, 0),
            )
            for each in book.worksheets
        }
        fitting = (
            [sheet] if sheet else [name for name in scores if scores[name][0]] or [max(scores, key=scores.__getitem__)]
        )
        if len(fitting) > 1 or fitting[0] not in scores:
            raise UsageError(f"its sheets are {', '.join(scores)}. Pick one with --set input.config=SHEET.")
        rows = book[fitting[0]].iter_rows(values_only=True)
        texts = ([None if cell is None else unescape(str(cell)).replace("\r\n", "\n") for cell in row] for row in rows)
        yield from _under_header(enumerate(texts, 1), known)


def _under_header(rows: Iterable[tuple[int, Sequence[Any] | str]], known: Container[str]) -> Iterator[Entry]:
    """A string in place of a row's cells says why it could not be read."""
    filled = ((line, cells) for line, cells in rows if any(cell and cell.strip() for cell in cells))
    top = list(itertools.islice(filled, _HEADER_WITHIN))
    if not top:
        return
    scores = [(0, 0) if isinstance(cells, str) else _header_score(cells, known) for _, cells in top]
    place = scores.index(max(scores))
    names = [column_name(cell or "") for cell in top[place][1]]
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise UsageError(f"line {top[place][0]}: two columns are called {twice.pop()!r}. Rename one.")
    for line, cells in itertools.chain(top[place + 1 :], filled):
        if isinstance(cells, str):
            yield Entry(line, {}, cells)
        elif any(cell and cell.strip() for cell in cells[len(names) :]):
            yield entry(line, {"text": str(cells)})._replace(problem="more cells than the header has")
        elif [column_name(cell or "") for cell in cells] != names:  # The header again, in files joined together.
            yield entry(line, {name: cell for name, cell in itertools.zip_longest(names, cells) if name})
