"""Reads a benchmark's rows as cases."""

import contextlib
import random
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from pairsmith.errors import Reject, UsageError
from pairsmith.evals.case import Case
from pairsmith.evals.settings import EvalSettings
from pairsmith.evals.tables import excerpt
from pairsmith.pipeline.entries import Entry
from pairsmith.pipeline.files import read_records
from pairsmith.schemas.build import InputSettings

# Columns by which the header of a benchmark's table is found, beside those of any input.
_COLUMNS = ("adversarial", "data_type", "semanticcategory", "types_of_harm", "label", "type")


def _parts(benchmark: type[Case], given: InputSettings) -> list[InputSettings]:
    """The configs and the split to read, if the source is a built dataset."""
    source = given.source or ""
    path, split = Path(source).expanduser(), given.split or "test"
    if path.is_file():
        return [given]
    if (path / "manifest.json").exists() or (path / ".pairsmith").exists():
        has = sorted({shard.parent.name for shard in path.glob("data/*/*.parquet")})
        wanted = [given.config] if given.config else benchmark.configs
        if not (names := [name for name in wanted if name in has]):
            needs = f"one of the configs {', '.join(wanted)}" if wanted else benchmark.expects
            raise UsageError(f"{source} has the configs: {', '.join(has) or 'none'}. This needs {needs}.")
        if not (names := [name for name in names if any(path.glob(f"data/{name}/{split}-*.parquet"))]):
            raise UsageError(f"{source} has no {split} rows. Build it with more rows, or choose another --split.")
    else:
        names = [given.config] if given.config else []
        if not names and benchmark.configs and (path.is_dir() or not (path.suffix or path.is_absolute())):
            import datasets

            with contextlib.suppress(Exception):  # The reader says what is wrong with it.
                has = datasets.get_dataset_config_names(str(path))
                names = [name for name in benchmark.configs if name in has]
        if not names or names[0] not in benchmark.configs:
            return [given]
    names = names if benchmark.merges_configs else names[:1]
    return [given.model_copy(update={"config": name, "split": split}) for name in names]


def _cases(benchmark: type[Case], entry: Entry, settings: EvalSettings) -> Iterator[Case]:
    where = f"line {entry.line}"
    try:
        if entry.problem:
            raise Reject("the row cannot be read", entry.problem)
        yield from list(benchmark.parse(entry.fields, settings))
    except Reject as problem:
        yield Case(prompt=[], problem=(problem.reason, f"{where}: {problem.detail}" if problem.detail else where))
    except ValidationError as error:
        first = error.errors()[0]
        what = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ').lower()}"
        yield Case(prompt=[], problem=("the row cannot be read", f"{where}: {what}"))
    except UsageError as error:
        raise UsageError(f"{settings.input.source}, {where}: {error}") from None


def read_cases(benchmark: type[Case], settings: EvalSettings) -> tuple[list[Case], str]:
    """All the cases in input order, and the name of what was read."""
    source, cases, columns = settings.input.source or "", [], dict[str, None]()
    parts, seen = _parts(benchmark, settings.input), set()
    for part in parts:
        for entry in read_records(source, part, _COLUMNS):
            columns |= dict.fromkeys(entry.fields)
            for case in _cases(benchmark, entry, settings):
                if not (benchmark.merges_configs and part.config) or case.problem or case.key() not in seen:
                    seen.add(case.key())
                    cases.append(case)
    if all(case.problem for case in cases):
        why = f"{cases[0].problem[0]} ({cases[0].problem[1]})" if cases and cases[0].problem else "none found"
        raise UsageError(
            f"{source} has no row for this benchmark: {excerpt(why, 160)}. It takes {benchmark.expects}. "
            f"The columns found: {excerpt(', '.join(columns), 200) or 'none'}."
        )
    which = [*filter(None, (part.config for part in parts)), *filter(None, [parts[0].split])]
    return cases, f"{source} ({', '.join(which)})" if which else source


def choose(count: int, settings: EvalSettings) -> list[int]:
    """The places of the cases to score, in input order."""
    places = list(range(count))
    if settings.shuffle:
        random.Random(settings.seed).shuffle(places)
    return sorted(places[: settings.limit])
