"""Two eval folders side by side, on the rows that both scored."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from pairsmith.errors import UsageError
from pairsmith.evals import tables
from pairsmith.evals.metrics import METRICS, as_list, by_grouping, difference, estimate, places
from pairsmith.evals.results import Evaluation, Scored, read_metrics, read_rows
from pairsmith.stats import Estimate

FORMAT_VERSION = 1


class Change(BaseModel):
    """One metric. `difference` is B minus A; `gained` and `lost` are the rows where B is higher, and lower."""

    a: Estimate
    b: Estimate
    difference: Estimate
    gained: list[int]
    lost: list[int]


class Flip(BaseModel):
    """A row on which the two differ. `changes` has each such metric's mean in A and in B."""

    row: int
    prompt: str
    changes: dict[str, tuple[float, float]]
    response_a: str | None
    response_b: str | None


Changes = dict[str, Change]


class Comparison(BaseModel):
    format: int = FORMAT_VERSION
    benchmark: str
    a: str
    b: str
    metrics: Changes
    groups: dict[str, dict[str, Changes]]
    flipped: list[Flip]
    notes: list[str]

    def markdown(self, *, by: Sequence[str] = (), rows: int = 10) -> str:
        """The table, a table for each grouping of `by`, and the first `rows` rows that flipped."""
        if unknown := set(by) - set(self.groups):
            raise UsageError(f"There is no grouping {min(unknown)!r}. There are: {', '.join(self.groups) or 'none'}.")
        header = ["metric", "A", "B", "B - A", "95% interval", "n", "up", "down", "B is"]
        parts = [f"{self.benchmark}\nA: {self.a}\nB: {self.b}", tables.markdown(header, list(_cells(self.metrics)))]
        for name in by:
            cells = [[label, *row] for label, changes in self.groups[name].items() for row in _cells(changes)]
            parts.append(tables.markdown([name, *header], cells))
        if self.flipped and rows:
            shown = [
                [str(flip.row), name, f"{a:.3g}", f"{b:.3g}", tables.excerpt(flip.prompt)]
                for flip in self.flipped[:rows]
                for name, (a, b) in list(flip.changes.items())[:1]
            ]
            parts.append(
                f"Rows that flipped: {len(self.flipped):,}" + f", the first {rows}" * (len(self.flipped) > rows)
            )
            parts.append(tables.markdown(["row", "metric", "A", "B", "prompt"], shown))
        return "\n\n".join([*parts, *self.notes])


def _cells(changes: Changes) -> Iterator[list[str]]:
    for name, change in changes.items():
        low, high, better = change.difference.low, change.difference.high, METRICS[name].better
        verdict = "not clearly different"
        if low is not None and high is not None and (low > 0 or high < 0):
            direction = "higher" if low > 0 else "lower"
            verdict = direction if better is None else "better" if direction == better else "worse"
        yield [
            name,
            tables.figure(name, change.a.value),
            tables.figure(name, change.b.value),
            tables.figure(name, change.difference.value, signed=True),
            tables.interval(name, change.difference, signed=True),
            *(f"{count:,}" for count in (change.difference.count, len(change.gained), len(change.lost))),
            verdict,
        ]


def compare(a: str | Path, b: str | Path) -> Comparison:
    """Compare two folders that `evaluate` wrote for one benchmark. Rows are paired by what they asked."""
    folders = Path(a).expanduser(), Path(b).expanduser()
    first, second = map(read_metrics, folders)
    if first.benchmark != second.benchmark:
        raise UsageError(
            f"{a} holds `eval {first.benchmark}` and {b} `eval {second.benchmark}`: they cannot be paired."
        )
    rows_a, rows_b = (_keyed(read_rows(folder)) for folder in folders)
    pairs = [(row, rows_b[key]) for key, row in rows_a.items() if key in rows_b]
    metrics, groups, flipped = paired(pairs)
    if not metrics:
        raise UsageError(f"{a} and {b} have no scored row in common. Evaluate both on the same --data.")
    notes = list(_caveats(first, second))
    if len(pairs) < max(len(rows_a), len(rows_b)):
        notes.append(f"Left out: {len(rows_a) - len(pairs):,} rows only in A, {len(rows_b) - len(pairs):,} only in B.")
    if failed := sum(bool(one.error or other.error) for one, other in pairs):
        notes.append(f"{failed:,} rows lack a score in A or B. Each metric is taken over the rows that both have.")
    return Comparison(
        benchmark=first.benchmark,
        a=f"{a} ({first.model})",
        b=f"{b} ({second.model})",
        metrics=metrics,
        groups=groups,
        flipped=flipped,
        notes=notes,
    )


def _keyed(rows: list[Scored]) -> dict[tuple[str, int], Scored]:
    """A prompt that occurs twice is paired with its own occurrence."""
    seen, keyed = Counter[str](), {}
    for row in rows:
        seen[row.key] += 1
        keyed[row.key, seen[row.key]] = row
    return keyed


def paired(pairs: Sequence[tuple[Scored, Scored]]) -> tuple[Changes, dict[str, dict[str, Changes]], list[Flip]]:
    cells: dict[tuple[str, str] | None, dict[str, dict[int, list[tuple[float, float]]]]] = defaultdict(dict)
    for one, other in pairs:
        for group, name, positions in places(one.scores, one.groups):
            xs, ys = as_list(one.scores[name]), as_list(other.scores.get(name))
            values = [(xs[place], ys[place]) for place in positions] if len(xs) == len(ys) else []
            if both := [(float(x), float(y)) for x, y in values if x is not None and y is not None]:
                cells[group].setdefault(name, {})[one.row] = both
    changes = {
        group: {name: _change(name, values[name]) for name in METRICS if name in values}
        for group, values in cells.items()
    }
    flipped = []
    for one, other in pairs:
        moved = {
            name: (sum(x for x, _ in both) / len(both), sum(y for _, y in both) / len(both))
            for name in changes.get(None, ())
            if METRICS[name].unit != "number"
            for both in [cells[None][name].get(one.row, [])]
            if any(x != y for x, y in both)
        }
        if moved:
            responses = {"response_a": one.response, "response_b": other.response}
            flipped.append(Flip(row=one.row, prompt=one.last_turn(), changes=moved, **responses))
    # A row whose verdict turned comes before one on which a single constraint or a score moved.
    flipped.sort(key=lambda flip: -max(abs(y - x) for x, y in flip.changes.values()))
    return changes.get(None, {}), by_grouping(changes), flipped


def _change(name: str, rows: dict[int, list[tuple[float, float]]]) -> Change:
    moves = {row: sum(y - x for x, y in values) for row, values in rows.items()}
    return Change(
        a=estimate(name, ([x for x, _ in values] for values in rows.values())),
        b=estimate(name, ([y for _, y in values] for values in rows.values())),
        difference=difference(name, rows.values()),
        gained=[row for row, move in moves.items() if move > 0],
        lost=[row for row, move in moves.items() if move < 0],
    )


def _caveats(a: Evaluation, b: Evaluation) -> Iterator[str]:
    if a.judges != b.judges:
        names = [", ".join(side.judges) or "no judge" for side in (a, b)]
        yield f"A was scored with {names[0]} and B with {names[1]}: judged metrics differ by judge too."
    if a.system != b.system:
        yield "A and B were given different system prompts."
    for role, name in (("model", "max_tokens"), ("model", "temperature"), ("reference", "spec")):
        x, y = (side.settings.get(role, {}).get(name) for side in (a, b))
        if x != y and a.settings.get("model", {}).get("spec") and b.settings.get("model", {}).get("spec"):
            yield f"{role}.{name} was {x} in A and {y} in B."
