"""One record of an input, and the limits on it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TextIO

from pairsmith.errors import UsageError
from pairsmith.schemas.base import clean

MOST_CHARACTERS = 2_000_000
MOST_DEPTH = 64


class Entry(NamedTuple):
    """A record with its column names in lower case, or the `problem` that kept it from being read."""

    line: int
    fields: dict[str, Any]
    problem: str = ""
    split: str | None = None  # Of the dataset that it came from.


class PastLimit(UsageError):
    @classmethod
    def size(cls, line: int) -> "PastLimit":
        return cls(
            f"line {line}: a row is longer than the limit of {MOST_CHARACTERS:,} characters. Remove or split it."
        )

    @classmethod
    def depth(cls, line: int) -> "PastLimit":
        return cls(f"line {line}: a row is nested deeper than the limit of {MOST_DEPTH} levels. Remove or flatten it.")


def bounded_lines(stream: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MOST_CHARACTERS + 1), ""), 1):
        if len(line) > MOST_CHARACTERS:
            raise PastLimit.size(number)
        yield line


def column_name(name: object) -> str:
    return "_".join(clean(str(name)).replace("\ufeff", "").lower().split())


def entry(line: int, record: Any, split: str | None = None) -> Entry:
    """Clean a decoded record, and hold it to the limits. A bare string is a prompt."""
    size = 0

    def cleaned(value: Any, depth: int) -> Any:
        nonlocal size
        size += len(value) if isinstance(value, str) else 1
        if depth > MOST_DEPTH:
            raise PastLimit.depth(line)
        if size > MOST_CHARACTERS:
            raise PastLimit.size(line)
        if isinstance(value, str):
            return clean(value)
        if isinstance(value, dict):
            return {clean(str(name)): cleaned(item, depth + 1) for name, item in value.items()}
        return [cleaned(item, depth + 1) for item in value] if isinstance(value, list) else value

    record = cleaned(record, 1)
    if isinstance(record, str):
        record = {"prompt": record}
    if not isinstance(record, Mapping):
        return Entry(line, {"text": str(record)[:500]}, "not an object with named fields")
    fields = {column_name(name): value for name, value in record.items()}
    return Entry(line, fields, "" if len(fields) == len(record) else "two columns have the same name", split)
