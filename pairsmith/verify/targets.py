"""A prompt with the constraints that bind a response to it: all that a reward needs to know of a row."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import ValidationError

from pairsmith.constraints import Kind, kind_of
from pairsmith.constraints.compose import holds_with, kinds_of
from pairsmith.errors import UsageError
from pairsmith.schemas.base import Constraint, Message, Record
from pairsmith.schemas.configs import HipoRow

_ROLES = {"developer": "system", "tool": "user"}


class Target(Record):
    """As JSON, this is verl's `ground_truth`."""

    prompt: list[Message]
    constraints: list[Constraint]

    @classmethod
    def read(cls, prompt: Any, constraints: Any) -> Self:
        """From columns as trainers pass them: a prompt as text or messages, and constraints as a list or its JSON."""
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else _items(prompt, "A prompt")
        try:
            listed = json.loads(constraints) if isinstance(constraints, str) else constraints
        except ValueError:
            raise UsageError(f"A row's `constraints` are neither a list nor JSON: {constraints[:80]!r}.") from None
        items = [] if listed is None else _items(listed, "A row's `constraints`")
        try:
            target = cls(prompt=list(map(_message, turns)), constraints=list(map(_constraint, items)))
        except ValidationError as error:
            problem = error.errors()[0]
            raise UsageError(
                f"A row is not as `pairsmith export` writes it: {error.title} `{problem['loc'][0]}`: {problem['msg']}."
                if problem["loc"]
                else f"A row is not as `pairsmith export` writes it: {problem['msg']}."
            ) from None
        while target.prompt and target.prompt[-1].role != "user":  # The start of a reply, for the policy to go on with.
            target.prompt.pop()
        if not target.prompt:
            raise UsageError("A prompt has no user turn.")
        return target

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> Self:
        """From a stored row of any config that has a `prompt`."""
        if row.get("constraints") is not None or "system_constraints" not in row:
            return cls.read(row["prompt"], row.get("constraints"))
        rules, wishes = (cls.read(row["prompt"], row.get(f"{side}_constraints")) for side in ("system", "user"))
        sides = {"system_constraints": rules.constraints, "user_constraints": wishes.constraints}
        task = HipoRow.model_validate({"prompt": rules.prompt, "conflict": bool(row.get("conflict")), **sides})
        return cls(prompt=task.prompt, constraints=binding(task))


def code_checks(row: HipoRow) -> tuple[list[Kind], list[Kind]]:
    """The system's constraints that code can check, and those of the user's that can hold with them."""
    rules, wishes = kinds_of(row.system_constraints), kinds_of(row.user_constraints)
    fair = [wish for wish in wishes if holds_with(wish, rules)]
    # If the row conflicts and code cannot tell where, any of the user's constraints might pay for disobedience.
    return rules, [] if row.conflict and len(fair) == len(wishes) else fair


def binding(row: HipoRow) -> list[Constraint]:
    """In a conflict, a user's constraint binds only if code shows that it can hold with the system's."""
    _, fair = code_checks(row)
    wishes = [wish for wish in row.user_constraints if not row.conflict or kind_of(wish) in fair]
    return [*row.system_constraints, *wishes]


def text_in(content: Any) -> Any:
    """A message's content, which trainers of vision models give as a list of parts."""
    if isinstance(content, list):
        return "\n".join(part.get("text") or "" for part in content if isinstance(part, Mapping))
    return "" if content is None else content


def _items(value: Any, what: str) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value  # pandas reads a list from Parquet as an array.
    if not isinstance(value, list | tuple):
        raise UsageError(f"{what} must be a list, not {type(value).__name__}.")
    return value


def _message(turn: Any) -> Message:
    if not isinstance(turn, Mapping):
        return Message.model_validate(turn)
    role = str(turn.get("role"))
    return Message.model_validate({"role": _ROLES.get(role, role), "content": text_in(turn.get("content"))})


def _constraint(item: Any) -> Constraint:
    """Arrow gives every item of a column the same fields, so those that one lacks come as nulls."""
    if isinstance(item, str):
        return Constraint(text=item, given=True)
    if not isinstance(item, Mapping):
        return Constraint.model_validate(item)
    fields = {"text": "", **{name: value for name, value in item.items() if value is not None}}
    if isinstance(fields.get("args"), Mapping):
        fields["args"] = json.dumps(dict(fields["args"]))
    if not (fields["text"] or fields.get("kind")):
        raise UsageError(f"A constraint needs a `text` or a `kind`. This one has: {', '.join(map(str, item))}.")
    return Constraint.model_validate(fields, extra="ignore")
