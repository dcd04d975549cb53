"""Catches responses that meet their constraints by saying nothing."""

import re
from collections import Counter
from collections.abc import Sequence

from pairsmith.constraints.catalog import kind_of
from pairsmith.constraints.text import COMMON, is_spaced, lines, sentences, tokens
from pairsmith.schemas.base import Constraint


def _runs(words: Sequence[str], size: int = 4) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(size)), strict=False))


def _loops(text: str) -> bool:
    words = tokens(text)
    if len(words) >= 4 and len(set(words)) <= min(8, len(words) // 4):
        return True
    runs = _runs(words)
    repeats = Counter(sentence for sentence in sentences(text) if len(sentence) > 25)
    return (len(runs) >= 12 and len(set(runs)) < 0.5 * len(runs)) or (
        "```" not in text and max(repeats.values(), default=0) > 2
    )


def _parrots(text: str, constraints: Sequence[Constraint]) -> bool:
    """Whether it says a constraint back in place of meeting it."""
    said = " ".join(tokens(text))
    for constraint in constraints:
        rule = constraint.text.lower()
        kind = None if constraint.given else kind_of(constraint)
        # A code constraint's wording is ours, so even its start has no place in a response.
        start = tokens(re.split('["“]', rule)[0])[: 5 if is_spaced(rule) else 10] if kind else []
        if any(len(part := " ".join(words)) > 17 and part in said for words in (tokens(rule), start)):
            return True
    return False


def _echoes(text: str, prompt: str, constraints: Sequence[Constraint]) -> bool:
    said = " ".join(tokens(text))
    # Quoting a passage of the prompt can be a fine answer. Saying the request back, or most of the prompt, is not.
    if said == " ".join(tokens(next(iter(lines(prompt)), ""))):
        return True
    bare = prompt
    for constraint in constraints:
        bare = bare.replace(constraint.text, "")
    own = set(_runs(tokens(text)))
    versions = (set(_runs(tokens(version))) for version in (prompt, bare))
    return bool(own) and any(len(own & given) >= 0.8 * max(len(own), len(given)) for given in versions)


def says_nothing(response: str, prompt: str, constraints: Sequence[Constraint] = ()) -> str | None:
    """Why the response is hollow, or None if it has content of its own. `prompt` is the user's turn."""
    if not tokens(response):
        return "is empty"
    if _loops(response):
        return "loops"
    if _parrots(response, constraints):
        return "echoes the prompt"
    rest = re.sub(r"<<[^\n]*>>|\bp\.(?:p\.)?s\b", " ", response.lower())
    kinds = [kind for kind in map(kind_of, constraints) if kind]
    for kind in kinds:
        for edge in filter(None, (kind.opening(), kind.ending())):
            rest = rest.replace(edge, " ", 1)
    if _echoes(rest, prompt, constraints):
        return "echoes the prompt"
    for literal in (literal for kind in kinds for literal in kind.literals()):
        rest = rest.replace(literal.lower(), " ")
    if rest != response.lower() and not set(tokens(rest)) - (COMMON - {"yes", "no"}):
        return "is only the required phrase"
    return None
