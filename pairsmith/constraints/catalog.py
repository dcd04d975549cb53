"""Finding kinds: by id, from a stored constraint, or by a setting."""

import json
import runpy
import traceback
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pairsmith.constraints import kinds as _built_in  # noqa: F401
from pairsmith.constraints.kind import KINDS, Kind
from pairsmith.errors import PairsmithError, UsageError
from pairsmith.schemas.base import Constraint


def make_kind(id: str, args: Mapping[str, Any]) -> Kind:
    """From an id and arguments as IFEval files give them: unused ones may be null, and M-IFEval prefixes `en:`."""
    kind = KINDS.get(id.removeprefix("en:"))
    if kind is None:
        raise UsageError(f"Unknown constraint kind {id!r}. If it is one of yours, name its file with --kinds FILE.")
    try:
        return kind.model_validate({name: value for name, value in args.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"Constraint {id}, argument {problem['loc'][0]}: {problem['msg'].lower()}.") from None


@lru_cache(maxsize=1024)
def _stored(id: str, args: str) -> Kind:
    try:
        return make_kind(id, dict(json.loads(args)))
    except (ValueError, TypeError):
        raise UsageError(f"Constraint {id}: its args are not a JSON object: {args[:80]}") from None


def kind_of(constraint: Constraint) -> Kind | None:
    """The object that checks a stored constraint; None if that takes a judge."""
    return _stored(constraint.kind, constraint.args or "{}") if constraint.kind else None


def run_user_file(path: Path) -> dict[str, Any]:
    """Run a user's recipe or kinds, and return the names that it defines."""
    if not path.is_file():
        raise UsageError(f"{path} does not exist.")
    try:
        return runpy.run_path(str(path), run_name=path.stem)
    except PairsmithError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else path
        raise UsageError(f"{where}: {type(error).__name__}: {error}") from error


def load_kinds(paths: Iterable[Path]) -> None:
    for path in paths:
        run_user_file(path)


def _matching(patterns: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        ids = {id for id, kind in KINDS.items() if fnmatch(id, pattern) or (pattern == "ifeval" and kind.ifeval)}
        if not ids:
            raise UsageError(f"No constraint kind matches {pattern!r}. `pairsmith kinds` lists them.")
        found |= ids
    return found


def select_kinds(only: Sequence[str] = (), hold_out: Sequence[str] = ()) -> list[type[Kind]]:
    """Kinds by id, by a pattern such as `keywords:*`, or by the preset `ifeval`."""
    ids = (_matching(only) if only else set(KINDS)) - _matching(hold_out)
    if not ids:
        raise UsageError("Every constraint kind is held out. Change kinds.only or kinds.hold_out.")
    return [KINDS[id] for id in sorted(ids)]
