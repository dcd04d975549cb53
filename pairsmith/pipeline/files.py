"""Reading records from any file or dataset, a row at a time."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, Literal, TextIO

from pairsmith.errors import UsageError
from pairsmith.pipeline.entries import MOST_CHARACTERS, Entry, bounded_lines, column_name, entry
from pairsmith.pipeline.json_files import read_json
from pairsmith.pipeline.layouts import KNOWN_COLUMNS
from pairsmith.pipeline.tables import read_csv, read_workbook
from pairsmith.schemas.base import clean
from pairsmith.schemas.build import InputSettings

_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "cp1251",
    "gb18030",
    "cp932",
    "cp949",
]
_TEXT_FORMATS = ("jsonl", "ndjson", "json", "csv", "tsv", "txt")

SourceKind = Literal["text", "parquet", "workbook", "saved dataset", "dataset"]


def read_records(
    source: Path | str,
    settings: InputSettings | None = None,
    known: Container[str] = (),
    mapped_names: set[str] | None = None,
) -> Iterator[Entry]:
    """`known` adds to the column names by which a table's header is found.

    Each name of `settings.columns` is added to `mapped_names` once a record has had its column.
    """
    settings = settings or InputSettings()
    mapped = {column_name(name): column_name(column) for name, column in settings.columns.items()}
    is_one_of_several = len(settings.sources) > 1
    try:
        for record in _entries(str(source), settings, {*KNOWN_COLUMNS, *known, *mapped.values()}):  # type: ignore[misc]
            found = {name: column for name, column in mapped.items() if column in record.fields}
            if mapped_names is not None:
                mapped_names.update(found)
            # The mapping may be meant for another source, and must not hide this one's own columns.
            renaming = found if is_one_of_several else mapped
            yield _renamed(record, renaming) if renaming else record
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "Unicode")
        raise UsageError(
            f"{source}: a part of it is not {encoding}. Save it as UTF-8, or --set input.encoding=NAME."
        ) from None
    except (OSError, EOFError, LookupError, ValueError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{source} cannot be read: {str(error).splitlines()[0]}") from None


def _renamed(record: Entry, mapped: dict[str, str]) -> Entry:
    fields = {name: value for name, value in record.fields.items() if name not in mapped.values()}
    if "prompt" in mapped:  # The user's choice beats any other column that could be the prompt.
        fields = {name: value for name, value in fields.items() if name not in ("messages", "conversations")}
    return record._replace(
        fields=fields | {name: record.fields[column] for name, column in mapped.items() if column in record.fields}
    )


def _format_of(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def source_kind(source: str) -> SourceKind | None:
    """Which reader takes it, if any does. Nothing is opened."""
    path = Path(source).expanduser()
    if path.is_dir():
        is_saved = (path / "state.json").exists() or (path / "dataset_dict.json").exists()
        return "saved dataset" if is_saved else "dataset"
    format_ = _format_of(path)
    if format_ in _TEXT_FORMATS:
        return "text"
    if format_ in ("parquet", "xlsx"):
        return "parquet" if format_ == "parquet" else "workbook"
    return "dataset" if not path.exists() and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) else None


def _entries(source: str, settings: InputSettings, known: Container[str]) -> Iterator[Entry]:
    path, kind = Path(source).expanduser(), source_kind(source)
    format_ = _format_of(path)
    if kind in ("saved dataset", "dataset"):
        yield from _dataset(source, path, settings)
    elif not path.exists():
        raise UsageError("no such file.")
    elif kind == "parquet":
        import pyarrow.parquet as pq

        batches = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False).iter_batches(64)
        yield from (
            entry(line, row) for line, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        )
    elif kind == "workbook":
        yield from read_workbook(path, known, settings.config)
    elif kind == "text":
        with open_text(path, settings.encoding) as stream:
            if format_ in ("csv", "tsv"):
                yield from read_csv(stream, known)
            elif format_ == "txt":
                yield from (
                    entry(line, text.strip()) for line, text in enumerate(bounded_lines(stream), 1) if text.strip()
                )
            else:
                yield from read_json(stream, known, by_line=format_ != "json")
    else:
        raise UsageError(
            f"unknown format. The name must end in one of: {', '.join(_TEXT_FORMATS)} (or those .gz), parquet, xlsx."
        )


def open_text(path: Path, encoding: str | None) -> TextIO:
    import chardet

    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as stream:
        found = chardet.detect(stream.read(1 << 20), max_bytes=1 << 20, include_encodings=_ENCODINGS)["encoding"]
    return opener(path, "rt", encoding=encoding or found or "utf-8")


def read_system_prompt(path: Path) -> str:
    try:
        with open_text(path.expanduser(), None) as stream:
            text = clean(stream.read(MOST_CHARACTERS + 1)).strip()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--system {path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if _format_of(path) in ("jsonl", "ndjson", "csv", "tsv", "parquet", "xlsx"):
        raise UsageError(f"--system takes one system prompt as plain text. Give {path} as an --input.")
    if not text or len(text) > MOST_CHARACTERS:
        raise UsageError(f"--system {path} must hold a system prompt of at most {MOST_CHARACTERS:,} characters.")
    return text


def _dataset(source: str, path: Path, settings: InputSettings) -> Iterator[Entry]:
    import datasets

    try:
        if source_kind(source) == "saved dataset":
            loaded = datasets.load_from_disk(str(path))
        else:
            config = settings.config or ("dpo" if (path / "data" / "dpo").is_dir() else None)
            loaded = datasets.load_dataset(str(path) if path.is_dir() else source, config, streaming=True)
    except Exception as error:  # It raises a dozen types, its HTTP library's among them.
        what = "not a dataset" if path.is_dir() else "no such file, nor a dataset that the Hub gives"
        raise UsageError(f"{what} ({' '.join(str(error).split())[:300]})") from None
    splits = dict(loaded) if isinstance(loaded, dict) else {"train": loaded}
    if settings.split and settings.split not in splits:
        raise UsageError(f"it has no split {settings.split!r}, only {', '.join(splits)}.")
    for name in [settings.split] if settings.split else sorted(splits, key=lambda name: "train" not in name):
        # A dataset that has only `train` was never split.
        yield from (entry(line, row, name if len(splits) > 1 else None) for line, row in enumerate(splits[name], 1))
