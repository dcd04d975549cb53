"""What the three languages have in common."""

import operator
import re

_RELATIONS = {
    "al menos": operator.ge,
    "como máximo": operator.le,
    "au moins": operator.ge,
    "moins de": operator.lt,
    "以上": operator.ge,
    "未満": operator.lt,
}

# IFEval's kinds that mean the same in all three languages.
AS_IN_ENGLISH = (
    "combination:two_responses",
    "detectable_format:json_format",
    "language:response_language",
    "length_constraints:number_paragraphs",
)
# Those that also do wherever the script is Latin.
AS_IN_ENGLISH_IF_LATIN = (
    *AS_IN_ENGLISH,
    "combination:repeat_prompt",
    "keywords:existence",
    "keywords:forbidden_words",
    "punctuation:no_comma",
)


def holds(count: int, relation: str, limit: int) -> bool:
    return bool(_RELATIONS[relation](count, limit))


def has_digit(text: str) -> bool:
    return bool(re.search(r"\d", text))


def bullets(text: str, mark: str) -> int:
    """The lines that open with the mark, and not with two of it."""
    return len(re.findall(rf"^[^\S\n]*+[{mark}][^{mark}].*", text, re.M))


def has_title(text: str, opener: str, closer: str) -> bool:
    """Whether a line has more than space between its first opener and its last closer."""
    inner = (line.partition(opener)[2].rpartition(closer)[0] for line in text.split("\n"))
    return any(title.lstrip(opener).rstrip(closer).strip() for title in inner)


def nth_paragraph_of(text: str, nth: int, total: int) -> str:
    """Empty unless there are `total` paragraphs. As in IFEval, a blank one has a place but is not counted."""
    parts = [part.strip() for part in text.split("\n\n")]
    return parts[nth - 1] if nth <= total == sum(map(bool, parts)) else ""


def has_postscript(text: str, marker: str, *, spaced: tuple[str, ...], dot: str) -> bool:
    """The marker anywhere, in any case. One of `spaced` may have a space after a dot; in another, a dot is `dot`."""
    pieces = [re.escape(piece) for piece in marker.lower().split(".")]
    pattern = r"\.\s?".join(pieces) if marker in spaced else dot.join(pieces)
    return bool(re.search(pattern, text.lower()))
