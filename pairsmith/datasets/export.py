"""A built dataset as JSON Lines, in other trainers' formats."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pairsmith.datasets.built import Built, Stored
from pairsmith.errors import UsageError
from pairsmith.pipeline.folder import json_line, put_in_place, write_whole

Turns = list[dict[str, str]]


class Exported(NamedTuple):
    files: dict[Path, int]  # Rows in each.
    left_out: list[str]  # The configs that the format cannot hold.


def _shape(columns: set[str]) -> str:
    """A config is exported by the columns it has, so a user's own can be too."""
    shapes = {
        "pair": {"prompt", "chosen", "rejected"},
        "completion": {"prompt", "completion"},
        "quadruple": {"prompt_1", "prompt_2", "response_1", "response_2"},
        "prompt": {"prompt"},
    }
    return next((shape for shape, needed in shapes.items() if needed <= columns), "")


def _columns(*names: str) -> Callable[[Stored], Stored]:
    return lambda row: {name: row[name] for name in names}


def _said(turn: dict[str, str]) -> dict[str, str]:
    return {"from": {"user": "human", "assistant": "gpt"}.get(turn["role"], turn["role"]), "value": turn["content"]}


def _sharegpt(turns: Turns, **sides: Turns) -> Stored:
    has_system = turns[0]["role"] == "system"
    row = {
        "conversations": [_said(turn) for turn in turns[has_system:]],
        "system": turns[0]["content"] if has_system else "",
    }
    return row | {name: _said(side[0]) for name, side in sides.items()}


def _not_trained_on(turn: dict[str, str]) -> dict[str, Any]:
    """OpenAI trains on every assistant turn that has no weight, and only the last one is the row's response."""
    return {**turn, "weight": 0} if turn["role"] == "assistant" else turn


_FORMATS: dict[str, dict[str, Callable[[Stored], Stored]]] = {
    "trl": {
        "pair": _columns("prompt", "chosen", "rejected"),
        "completion": _columns("prompt", "completion"),
        "prompt": _columns("prompt"),
    },
    "sharegpt": {
        "pair": lambda row: _sharegpt(row["prompt"], chosen=row["chosen"], rejected=row["rejected"]),
        "completion": lambda row: _sharegpt(row["prompt"] + row["completion"]),
        # The IOPO authors' rows: x1 and x2 as two human turns, y1 as chosen and y2 as rejected.
        "quadruple": lambda row: _sharegpt(
            row["prompt_1"] + row["prompt_2"][-1:], chosen=row["response_1"], rejected=row["response_2"]
        ),
    },
    "openai": {
        "pair": lambda row: {
            "input": {"messages": row["prompt"]},
            "preferred_output": row["chosen"],
            "non_preferred_output": row["rejected"],
        },
        "completion": lambda row: {"messages": [*map(_not_trained_on, row["prompt"]), *row["completion"]]},
    },
}


def _dataset_info(file: Path, shape: str) -> dict[str, Any]:
    """LLaMA-Factory's description of one file."""
    columns = {"messages": "conversations", "system": "system"}
    ranking = (
        {}
        if shape == "completion"
        else {"ranking": True, "columns": columns | {"chosen": "chosen", "rejected": "rejected"}}
    )
    return {"file_name": file.name, "formatting": "sharegpt", "columns": columns} | ranking


def export(folder: Path | str, format: str, out: Path | str) -> Exported:
    """Write `<config>-<split>.jsonl` in `out` for each config that the format can hold."""
    if format not in _FORMATS:
        raise UsageError(f"Unknown format {format!r}. Use one of: {', '.join(_FORMATS)}.")
    built, out = Built.open(folder), Path(out)
    shapes = {
        name: _shape({column.name for column in config.columns if column.type != "string"})
        for name, config in built.manifest.configs.items()
    }
    result = Exported({}, [name for name, shape in shapes.items() if shape not in _FORMATS[format]])
    if len(result.left_out) == len(shapes):
        raise UsageError(f"The {format} format cannot hold any config of {folder}: {', '.join(shapes)}.")
    info = {}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, shape in shapes.items():
            for split in built.manifest.configs[name].splits if name not in result.left_out else ():
                file = out / f"{name}-{split}.jsonl"
                result.files[file] = _write(file, map(_FORMATS[format][shape], built.rows(name, split)))
                info[file.stem] = _dataset_info(file, shape)
        # An earlier export's test rows may be training rows by now.
        names = (name for name in shapes if name not in result.left_out)
        stale = {f"{name}-{split}" for name in names for split in ("train", "test")} - info.keys()
        for stem in stale:
            (out / f"{stem}.jsonl").unlink(missing_ok=True)
        if format == "sharegpt":
            _register(out / "dataset_info.json", info, stale)
    except OSError as error:
        raise UsageError(f"Cannot write to {out}: {error.strerror}.") from None
    return result


def _write(file: Path, rows: Iterable[Stored]) -> int:
    partial, count = file.with_name(f".{file.name}.partial"), 0
    with partial.open("w", encoding="utf-8", newline="\n") as stream:
        for row in rows:
            stream.write(json_line(json.dumps(row, ensure_ascii=False)))
            count += 1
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
