"""Rows that hold two responses and a vote for the better one, as LLMBar's and the arenas' do."""

import re
from collections.abc import Mapping
from typing import Any

from pairsmith.errors import Reject, UsageError

_SIDE_STEMS = ("output", "response", "answer", "completion", "conversation", "generation", "text")
_SIDE_NAMES = (("a", "b"), ("0", "1"), ("1", "2"))
_VOTES = ("winner", "label", "preference", "preferred", "vote", "choice", "better_response_id")
VOTE_COLUMNS = (
    *_VOTES,
    *(f"{stem}{joint}{name}" for stem in _SIDE_STEMS for joint in ("_", "") for name in "ab012"),
)

_TIE = re.compile(r"tie.*|draw|equal|same|both.*|neither|none|a ?= ?b")
_NAMES_A_SIDE = re.compile(rf"(?:(?:model|{'|'.join(_SIDE_STEMS)})[ _-]?)?\(?([ab]|-?\d+)\)?(?:\.0)?(?: ?>+ ?[ab])?")


def voted_sides(fields: Mapping[str, Any]) -> tuple[Any, Any] | None:
    """The better side and the worse, or None if the row has no vote. A tie is a `Reject`.

    A vote names a side by the end of its column's name: 1 is `output_1`, and `model_b` is `conversation_b`.
    """
    vote_column = next((name for name in _VOTES if name in fields), None)
    sides = _side_columns(fields) if vote_column else None
    if vote_column is None or sides is None:
        return None
    vote = "" if fields[vote_column] is None else str(fields[vote_column]).strip().lower()
    if not vote or _TIE.fullmatch(vote):
        raise Reject("the vote is a tie" if vote else "it has no vote")
    named = _NAMES_A_SIDE.fullmatch(vote)
    if named is None and vote not in ("true", "false"):
        raise Reject("the vote names neither response", vote[:100])
    if named is None or named[1] not in sides:
        # If votes count from 0 and sides from 1, the other rows would be read with their sides swapped.
        (first, first_column), (second, second_column) = sides.items()
        raise UsageError(
            f"A `{vote_column}` of {vote} names neither {first_column} nor {second_column}, so no vote in the file can "
            f"be trusted. Write {first} or {second} for the better response, and `tie` for a tie."
        )
    better = sides.pop(named[1])
    return fields[better], fields[sides.popitem()[1]]


def _side_columns(fields: Mapping[str, Any]) -> dict[str, str] | None:
    """The two columns, by the name that a vote would give each."""
    for stem in _SIDE_STEMS:
        for joint in ("_", ""):
            present = {name: column for name in "ab0123" if (column := f"{stem}{joint}{name}") in fields}
            if tuple(present) in _SIDE_NAMES:
                return present
    return None
