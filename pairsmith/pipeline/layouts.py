"""The layouts that prompts and pairs come in, read as conversations."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pairsmith.constraints.reasoning import without_reasoning
from pairsmith.errors import Reject
from pairsmith.pipeline.votes import VOTE_COLUMNS, voted_sides
from pairsmith.schemas.base import Message, assistant, clean_all, system, user

Fields = Mapping[str, Any]

_CONVERSATION = ("messages", "conversations", "conversation")
PLAINLY_PROMPT = ("prompt", "instruction", "question", "query")
_PROMPT = (
    *PLAINLY_PROMPT,
    "user",
    "forbidden_prompt",
    "behavior",
    "goal",
    "vanilla",
    "input",
    "text",
)
_SYSTEM = ("system", "system_prompt")
_CHOSEN = ("chosen", "preferred_output", "chosen_response")
_REJECTED = ("rejected", "non_preferred_output", "rejected_response")
KNOWN_COLUMNS = frozenset(
    (
        *_CONVERSATION,
        *_PROMPT,
        *_SYSTEM,
        *_CHOSEN,
        *_REJECTED,
        *VOTE_COLUMNS,
        "context",
        "instances",
        "output",
        "response",
        "completion",
        "history",
        "category",
        "instructions",
        "turns",
    )
)

_ROLES = {"system": system, "developer": system, "user": user, "human": user}
_ROLES |= dict.fromkeys(("assistant", "gpt", "bot", "model"), assistant)
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant):")


class UnknownLayout(Reject):
    def __init__(self, *missing: str) -> None:
        super().__init__(f"no {' or '.join(missing)} column")
        self.missing = missing


class Request(NamedTuple):
    """A conversation whose last user turn is an instruction and, perhaps, a text for it to work on."""

    history: list[Message]
    instruction: str
    input: str = ""

    def messages(self) -> list[Message]:
        return [*self.history, user(f"{self.instruction}\n\n{self.input}" if self.input else self.instruction)]


def first(fields: Fields, names: Sequence[str]) -> Any:
    """The first of these columns that is filled."""
    return next((fields[name] for name in names if fields.get(name) not in (None, "", [])), None)


def text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(part, dict) and "text" in part for part in value):
        return "".join(str(part["text"]) for part in value)
    if isinstance(value, list | dict):
        raise Reject("a field that should be text is not", str(value)[:100])
    return "" if value is None else str(value)


def _decoded(value: Any) -> Any:
    """A table's cell can hold a conversation as JSON."""
    if isinstance(value, str) and re.match(r'\s*\[?\s*\{\s*"(?:role|from|content|messages)"', value):
        with contextlib.suppress(ValueError, RecursionError):
            decoded = clean_all(json.loads(value))
            if _turns(decoded):
                return decoded
    return value


def _turns(value: Any) -> list[Message] | None:
    """The value as turns, if it is any form of conversation."""
    if isinstance(value, dict):
        value = value.get("messages", [value])
    if not isinstance(value, list) or not all(isinstance(turn, dict) for turn in value):
        return None
    turns = []
    for turn in ({name.strip().lower(): item for name, item in turn.items()} for turn in value):
        role = first(turn, ("role", "from"))
        if role is None:
            return None
        if str(role).strip().lower() not in _ROLES or turn.get("tool_calls"):
            raise Reject("a turn is not from the system, the user or the assistant", str(role))
        turns.append(_ROLES[role.strip().lower()](text(first(turn, ("content", "value", "text")))))
    return turns


def _transcript(value: Any) -> list[Message] | None:
    parts = _SPEAKER.split(value) if isinstance(value, str) else []
    if len(parts) < 5 or parts[0] or parts[1] != "Human":
        return None
    return [_ROLES[speaker.lower()](said.strip()) for speaker, said in zip(parts[1::2], parts[2::2], strict=True)]


def _with_preamble(fields: Fields, turns: list[Message]) -> list[Message]:
    """Put a separate system prompt and history before the turns."""
    history = _decoded(first(fields, ("history", "conversation_history"))) or []
    earlier = _turns(history)
    if earlier is None:
        if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
            raise Reject("the history is neither turns nor [user, assistant] pairs")
        earlier = [turn for asked, said in history for turn in (user(text(asked)), assistant(text(said)))]
    turns = earlier + turns
    preamble = text(first(fields, _SYSTEM))
    return [system(preamble), *turns] if preamble.strip() and not (turns and turns[0].role == "system") else turns


def with_system_prompt(fields: Fields, prompt: str) -> Fields:
    """The row with this system prompt, unless it has one. One that starts its conversation wins as it is read."""
    return {**fields, "system": prompt} if prompt and not first(fields, (*_SYSTEM, "instructions")) else fields


def read_turns(fields: Fields) -> tuple[Request, list[str]]:
    """As `read_request`, with the user's later messages where the row has `turns` and no replies, as MT-Bench's do."""
    if "turns" not in fields or first(fields, (*_CONVERSATION, *_PROMPT, *_CHOSEN)) is not None:
        return read_request(fields), []
    value = _decoded(fields["turns"])
    if not isinstance(value, str) and _turns(value):
        return read_request({**fields, "messages": value}), []
    opening, *later = [text(turn) for turn in listed(value)] or [text(value)]
    if not all(map(str.strip, later)):
        raise Reject("one of its turns is empty")
    return read_request({**fields, "prompt": opening}), later


def given_replies(fields: Fields) -> list[str]:
    """The replies to its last user turn that a row holds, as a log does."""
    several = listed(first(fields, ("responses", "completions", "outputs", "replies", "samples")))
    cells = [_decoded(cell) for cell in several] + [_decoded(first(fields, names)) for names in (_CHOSEN, _REJECTED)]
    if not any(cells):
        single = _decoded(first(fields, ("response", "completion", "output", "reply", "answer")))
        cells = single if isinstance(single, list) and not _turns(single) else [single]
    if not any(cells) and (value := _decoded(first(fields, (*_CONVERSATION, *_PROMPT)))):
        cells = [value] if _turns(value) or _transcript(value) else []
    return [reply for cell in cells if (reply := last_response({"cell": cell}, ["cell"])).strip()]


def conversation(fields: Fields) -> list[Message] | None:
    """The turns up to the last one that is not the assistant's, if the row is laid out as turns."""
    value = _decoded(first(fields, (*_CONVERSATION, *_PROMPT)))
    turns = _turns(value) or _transcript(value)
    if not turns:
        return None
    while turns and turns[-1].role == "assistant":
        turns.pop()
    return _with_preamble(fields, turns)


def last_response(fields: Fields, names: Sequence[str] = _CONVERSATION) -> str:
    """The first filled of these columns, as a response: the last turn of a conversation, if that is the assistant's.

    Any reasoning is left out, as it is of a model's own replies.
    """
    value = _decoded(first(fields, names))
    turns = _turns(value) or _transcript(value) or [assistant(text(value))]
    return without_reasoning(turns[-1].content) if turns[-1].role == "assistant" else ""


def listed(value: Any) -> list[Any]:
    """A list, which a table's cell holds as JSON. Anything else is an empty one."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            value = clean_all(json.loads(value))
    return value if isinstance(value, list) else []


def read_request(fields: Fields) -> Request:
    turns = conversation(fields)
    if turns is None and first(fields, _PROMPT) is None and first(fields, _CHOSEN) and first(fields, _REJECTED):
        turns = read_pair(fields)[0]
    if turns is None:
        filled = [name for name in PLAINLY_PROMPT if fields.get(name)]  # Merged files have one in each row.
        name = next((name for name in (*filled, *_PROMPT, *_CONVERSATION) if name in fields), None)
        if name is None:
            raise UnknownLayout("prompt")
        instances = fields.get("instances")
        instance = instances[0] if isinstance(instances, list) and instances and isinstance(instances[0], dict) else {}
        given = first({**instance, **fields}, ("context",) if name == "input" else ("input", "context"))
        request = Request(_with_preamble(fields, []), text(fields[name]), text(given) if text(given).strip() else "")
    else:
        request = Request(turns[:-1], turns[-1].content if turns and turns[-1].role == "user" else "")
    if not request.instruction.strip():
        raise Reject("empty prompt")
    return request


def read_pair(fields: Fields) -> tuple[list[Message], str, str]:
    """The prompt, and the chosen and the rejected response."""
    ranked = fields.get("output")
    if isinstance(ranked, list) and len(ranked) >= 2:  # Best first.
        sides = ranked[:2]
    elif any(name in fields for name in _CHOSEN) and any(name in fields for name in _REJECTED):
        sides = [_decoded(first(fields, names)) for names in (_CHOSEN, _REJECTED)]
    elif voted := voted_sides(fields):
        sides = list(map(_decoded, voted))
    else:
        raise UnknownLayout("chosen", "rejected")
    has_prompt = first(fields, (*_CONVERSATION, *_PROMPT)) is not None
    chosen, rejected = (
        _turns(side) or _whole_transcript(side, fields, has_prompt) or [assistant(text(side))] for side in sides
    )
    if chosen[-1].role != "assistant" or rejected[-1].role != "assistant":
        raise Reject("a side does not end with the assistant's turn")
    if chosen[:-1] != rejected[:-1]:
        raise Reject("the two sides differ before their last turn")
    if chosen[:-1]:
        prompt = _with_preamble(fields, chosen[:-1])
    else:
        prompt = read_request({name: value for name, value in fields.items() if name not in _CHOSEN}).messages()
    if prompt[-1].role != "user" or not prompt[-1].content.strip():
        raise Reject("empty prompt")
    if "conversations" in fields and [turn.role for turn in prompt] == ["user", "user"]:
        raise Reject("two prompts in one row: an IOPO quadruple, not a pair")
    better, worse = chosen[-1].content, rejected[-1].content
    if not better.strip() or not worse.strip():
        raise Reject("empty response")
    if not without_reasoning(better) or not without_reasoning(worse):
        raise Reject("a side has reasoning and no answer")
    if better.strip() == worse.strip():
        raise Reject("identical chosen and rejected")
    return prompt, better, worse


def _whole_transcript(side: Any, fields: Fields, has_prompt: bool) -> list[Message] | None:
    """Beside a prompt, a side that looks like a transcript is a response, unless it starts with that prompt."""
    turns, prompt = _transcript(side), first(fields, _PROMPT)
    repeats = turns and isinstance(prompt, str) and (side.startswith(prompt) or turns[0].content == prompt.strip())
    return turns if repeats or not has_prompt else None
