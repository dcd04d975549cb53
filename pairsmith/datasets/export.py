"""A built dataset as files for other trainers."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pairsmith.datasets.built import Built, Stored
from pairsmith.datasets.formats import FORMATS, VERL_SCHEMA, dataset_info, shape_of, target_of
from pairsmith.datasets.pass_rates import PassRates
from pairsmith.errors import UsageError
from pairsmith.pipeline.folder import json_line, put_in_place, write_whole

_FOR_RL = ("trl", "verl")


@dataclass
class Coverage:
    """How much of a file's constraints a reward can check without a judge. Each counts rows."""

    with_constraints: int = 0
    need_a_judge: int = 0  # For one constraint or more.
    only_a_judge: int = 0  # For all of them.

    def counting(self, rows: Iterable[Stored]) -> Iterator[Stored]:
        for row in rows:
            if (target := target_of(row)) and target.constraints:
                self.with_constraints += 1
                self.need_a_judge += not all(constraint.kind for constraint in target.constraints)
                self.only_a_judge += not any(constraint.kind for constraint in target.constraints)
            yield row


class _Written(NamedTuple):
    files: dict[Path, int]  # Rows in each.
    left_out: list[str]  # The configs that the format cannot hold.


class Exported(_Written):
    """It unpacks as `files, left_out`."""

    coverage: dict[Path, Coverage]  # For the files that have constraints.


def export(folder: Path | str, format: str, out: Path | str, *, pass_rate: str | None = None) -> Exported:
    """Write `<config>-<split>.jsonl` in `out` for each config that the format can hold; for verl, `.parquet`.

    `pass_rate` is `mixed` or a range such as `0.25-0.75`, and keeps the rows whose prompts the policy passed so often.
    """
    if format not in FORMATS:
        raise UsageError(f"Unknown format {format!r}. Use one of: {', '.join(FORMATS)}.")
    built, out = Built.open(folder), Path(out)
    shapes = _shapes(built, format)
    result = Exported({}, [name for name in built.manifest.configs if name not in shapes])
    result.coverage = {}
    if not shapes:
        why = " It takes prompts with constraints." if format == "verl" else ""
        raise UsageError(f"The {format} format cannot hold any config of {folder}: {', '.join(result.left_out)}.{why}")
    measured = built.rows("rl") if "rl" in built.manifest.configs else None
    chosen = PassRates.choose(pass_rate, measured, folder) if pass_rate is not None else None
    suffix, write = ("parquet", _write_parquet) if format == "verl" else ("jsonl", _write_lines)
    info = {}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, shape in shapes.items():
            for split in built.manifest.configs[name].splits:
                file, coverage = out / f"{name}-{split}.{suffix}", Coverage()
                rows = _rows(built, name, split, chosen)
                if (first := next(rows, None)) is None:  # `datasets` cannot load an empty file.
                    continue
                rows = itertools.chain([first], rows)
                rows = coverage.counting(rows) if format in _FOR_RL else rows
                result.files[file] = write(file, map(FORMATS[format][shape], rows))
                result.coverage |= {file: coverage} if coverage.with_constraints else {}
                info[file.stem] = dataset_info(file, shape)
        # An earlier export's test rows may be training rows by now.
        stale = {f"{name}-{split}" for name in shapes for split in ("train", "test")} - info.keys()
        for stem in stale:
            (out / f"{stem}.{suffix}").unlink(missing_ok=True)
        if format == "sharegpt":
            _register(out / "dataset_info.json", info, stale)
    except OSError as error:
        raise UsageError(f"Cannot write to {out}: {error.strerror}.") from None
    return result


def _shapes(built: Built, format: str) -> dict[str, str]:
    """Of the configs that the format can hold."""

    def has_constraints(config: str) -> bool:
        return any(target and target.constraints for target in map(target_of, built.rows(config)))

    shapes = {
        name: shape_of({column.name for column in config.columns if column.type != "string"})
        for name, config in built.manifest.configs.items()
    }
    return {
        name: shape
        for name, shape in shapes.items()
        if shape in FORMATS[format] and (format != "verl" or has_constraints(name))
    }


def _rows(built: Built, config: str, split: str, chosen: PassRates | None) -> Iterator[Stored]:
    kept = (row for row in built.rows(config, split) if chosen is None or chosen.keeps(row))
    source = {"data_source": f"pairsmith/{built.manifest.recipe}", "split": split}
    return ({**row, **source, "index": index} for index, row in enumerate(kept))


def _write_lines(file: Path, rows: Iterable[Stored]) -> int:
    partial, count = file.with_name(f".{file.name}.partial"), 0
    with partial.open("w", encoding="utf-8", newline="\n") as stream:
        for row in rows:
            stream.write(json_line(json.dumps(row, ensure_ascii=False)))
            count += 1
    put_in_place(partial, file)
    return count


def _write_parquet(file: Path, rows: Iterable[Stored]) -> int:
    partial, count, rows = file.with_name(f".{file.name}.partial"), 0, iter(rows)
    with pq.ParquetWriter(partial, VERL_SCHEMA) as writer:
        while batch := list(itertools.islice(rows, 1000)):
            writer.write_table(pa.Table.from_pylist(batch, VERL_SCHEMA))
            count += len(batch)
    put_in_place(partial, file)
    return count


def _register(path: Path, info: dict[str, Any], stale: set[str]) -> None:
    """The folder may be LLaMA-Factory's own, so the entries already there are kept."""
    try:
        present = dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise UsageError(f"{path} is not a JSON object, so the exported files were not added to it.") from None
    kept = {name: entry for name, entry in present.items() if name not in stale}
    write_whole(path, json.dumps(kept | info, indent=2, ensure_ascii=False) + "\n")
