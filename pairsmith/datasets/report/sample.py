"""The rows that the report embeds, within a fixed size."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from pairsmith.datasets.built import Built, Stored, read_parquet

CHART_ROWS = 2000
_MOST_BYTES = 3_500_000
_MOST_ROWS = 200
_MOST_CHARACTERS, _MOST_ITEMS = 4000, 80


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value[-_MOST_ITEMS:]]
    if isinstance(value, str) and len(value) > _MOST_CHARACTERS:  # Constraints stand at the end, so that is kept.
        return f"{value[: _MOST_CHARACTERS // 2]} [...] {value[-_MOST_CHARACTERS // 2 :]}"
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _tables(built: Built) -> Iterator[tuple[str, Iterable[Stored]]]:
    for config in built.manifest.configs:
        yield config, built.rows(config, most=_MOST_ROWS)
    for stage in built.manifest.stages:
        if stage.rejected and (file := built.folder / "rejected" / f"{stage.name}.parquet").exists():
            yield f"rejected: {stage.name}", read_parquet([file], every=-(-stage.rejected // _MOST_ROWS))


def embedded_rows(built: Built) -> str:
    """JSON that is safe inside a script element: a list of [table, row]. Each table gets an equal share of the room."""
    tables, room, entries = list(_tables(built)), _MOST_BYTES, []
    for place, (name, rows) in enumerate(tables):
        share = room // (len(tables) - place)
        for row in rows:
            entry = json.dumps([name, _shortened(row)], ensure_ascii=False).replace("<", "\\u003c")
            if (size := len(entry.encode()) + 1) <= share:
                entries.append(entry)
                share, room = share - size, room - size
    return f"[{','.join(entries)}]"
