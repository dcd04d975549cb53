"""Tokenises a prompt and its response so that training sees exactly what generation will."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from pairsmith.errors import Reject, UsageError

Messages = Sequence[Mapping[str, str]]

BROKEN_BOUNDARY = "the chat template breaks the prompt-response boundary"
_PROBE = [{"role": "user", "content": "Name a colour."}], [{"role": "assistant", "content": "Blue."}]


def encode(tokenizer: Any, prompt: Messages, response: Messages, **template: Any) -> tuple[list[int], list[int]]:
    """The prompt's tokens as generation sees them, and the response's, which hold exactly one end token.

    Thinking is switched off unless `template` says otherwise. Raises `Reject` if this row cannot be split in two.
    """
    head = _render(tokenizer, prompt, True, template)
    whole = _render(tokenizer, [*prompt, *response], False, template)
    if not whole.startswith(head):
        shared = next((i for i, (a, b) in enumerate(zip(head, whole, strict=False)) if a != b), len(whole))
        raise Reject(BROKEN_BOUNDARY, f"a prompt alone ends in {head[shared:][-60:]!r}, but not when answered")
    prompt_ids, whole_ids = _ids(tokenizer, head), _ids(tokenizer, whole)
    if whole_ids[: len(prompt_ids)] == prompt_ids:
        response_ids = whole_ids[len(prompt_ids) :]
    else:  # Two tokens merged across the boundary, which generation cannot do.
        response_ids = _ids(tokenizer, whole[len(head) :])
    return prompt_ids, _end_once(tokenizer, response_ids)


def encode_whole(tokenizer: Any, prompt: Messages, response: Messages, **template: Any) -> list[int]:
    """The conversation up to the token that a sequence classifier reads its score from: the last that is no pad."""
    ids = _ids(tokenizer, _render(tokenizer, [*prompt, *response], False, template))
    while len(ids) > 1 and ids[-1] == tokenizer.pad_token_id:
        ids.pop()
    return ids


def check_template(tokenizer: Any, *, boundary: bool = True, **template: Any) -> None:
    """Refuse a tokenizer whose template would spoil every row."""
    fix = "Give a Jinja template with --chat-template-path"
    if not tokenizer.chat_template:
        raise UsageError(f"{tokenizer.name_or_path} has no chat template. {fix}, or use an instruction-tuned model.")
    try:
        (encode if boundary else encode_whole)(tokenizer, *_PROBE, **template)
    except Reject as problem:
        raise UsageError(
            f"Cannot use {tokenizer.name_or_path}: {problem}. {fix} that writes a prompt the same way in both cases."
            if problem.reason == BROKEN_BOUNDARY
            else f"Cannot use {tokenizer.name_or_path}: {problem}. {fix}."
        ) from None


def _render(tokenizer: Any, messages: Messages, generation: bool, template: Mapping[str, Any]) -> str:
    try:
        return tokenizer.apply_chat_template(
            list(messages), tokenize=False, add_generation_prompt=generation, **{"enable_thinking": False, **template}
        )
    except jinja2.TemplateError as error:
        raise Reject("the chat template refuses the conversation", " ".join(str(error).split())) from None


def _ids(tokenizer: Any, text: str) -> list[int]:
    return tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


def _end_once(tokenizer: Any, ids: list[int]) -> list[int]:
    """Templates close a turn with no special token, one or several. White space after the first stays, as in TRL."""
    ends = []
    for index in reversed(range(len(ids))):
        if tokenizer.decode(ids[index], skip_special_tokens=True).strip():
            break
        if tokenizer.decode(ids[index]).strip():
            ends.append(index)
    if not ends:
        if tokenizer.eos_token_id is None:
            raise Reject("the chat template ends a response with no end token")
        ids, end = [*ids, tokenizer.eos_token_id], tokenizer.eos_token_id
    else:
        ids, end = ids[: ends[-2]] if len(ends) > 1 else ids, ids[ends[-1]]
    if ids.count(end) > 1:
        raise Reject("the response has the model's end token in its text")
    return ids
