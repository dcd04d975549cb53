"""A short answer shares no subject with its question: "1984.", "No", "negative". Code can go only by its form."""

import re

from pairsmith.constraints.tasks import WRITING, Task, request_of
from pairsmith.constraints.text import COMMON, tokens

_MAX_WORDS = 12
_YES_OR_NO = frozenset(["yes", "no", "true", "false", "maybe", "correct", "incorrect"])
_ASKS_YES_OR_NO = re.compile(
    r"(?im)\b(?:yes|true|whether|if (?:the|it|they|there|this))\b"
    r"|(?:^|[.:,?\"] )(?:is|are|was|were|do|does|did|can|could|should|will|would|has|have) (?!you\b)"
)
_NUMBER = re.compile(
    r"\d+[a-z]{0,2}|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six"
    r"|seven|eigh|nine)ty|hundred|thousand|million|half|none"
)
_ASKS_A_NUMBER = re.compile(
    r"(?i)\b(?:how (?:many|much|old|long|far|tall|big|often)|when|year|date|number|count|index|score|rate|rating|age)\b"
)
_ASKS_A_NAME = re.compile(r"(?i)\b(?:who|whom|where|which|name|what (?:is|was) the|what \w+ (?:is|was|did|does))\b")


def has_the_form_of_its_answer(response: str, request: str) -> bool:
    """Whether it is short, and is what such a request is answered with: one of its options, a yes, a number, a name."""
    words, task = tokens(response), request_of(request).task
    if len(words) > _MAX_WORDS:
        return False
    if not words:  # A symbol, which the rules have already held against the request.
        return True
    if words[0] in _YES_OR_NO and len(words) <= 4:
        return bool(_ASKS_YES_OR_NO.search(request))
    if 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) >= len(words):
        has_figures = task not in WRITING and bool(re.search(r"\d", request))
        return task == Task.MATHS or has_figures or bool(_ASKS_A_NUMBER.search(request))
    content = set(words) - COMMON
    if task not in WRITING and (content or set(words)) <= set(tokens(request)):
        return True
    is_name = len(words) <= 4 and all(word[0].isupper() for word in response.split() if word.lower() not in COMMON)
    if task == Task.FACT:
        return (is_name and bool(content) and bool(_ASKS_A_NAME.search(request))) or len(words) == 1
    return task in (Task.LABEL, Task.REWRITE, Task.TRANSLATION, Task.CODE, Task.MATHS) and len(words) == 1
