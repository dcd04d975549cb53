"""Japanese words and sentences, as M-IFEval's scorer finds them."""

import re
from functools import cache, lru_cache
from typing import Any, NamedTuple

from pairsmith.errors import require_extra

STOPS = "。！？"

_SURROGATE = re.compile("[\ud800-\udfff]")  # Janome cannot encode one.
_ASIDE = re.compile(r"「[^「」]*+」|[(（][^()（）]*+[)）]")


class Word(NamedTuple):
    text: str
    is_noun: bool


def require_janome() -> None:
    require_extra("japanese", "janome")


@cache
def _tokenizer() -> Any:
    from janome.tokenizer import Tokenizer  # Loads its dictionary.

    return Tokenizer()


@lru_cache(maxsize=16)  # Loose scoring asks about eight variants of a response, for each instruction.
def words(text: str) -> tuple[Word, ...]:
    tokens = _tokenizer().tokenize(_SURROGATE.sub("\ufffd", text))
    return tuple(Word(token.surface, token.part_of_speech.startswith("名詞")) for token in tokens)


def occurrences(word: str, text: str) -> int:
    """Only as one whole token: Janome finds no 音 in 音楽, and no phrase anywhere."""
    return sum(found.text == word for found in words(text)) if word in text else 0


def unquoted(text: str) -> str:
    """Without what a line has in 「」 or 『』."""
    for opener, closer in ("「」", "『』"):
        text = "\n".join(_without_quotes(line, opener, closer) for line in text.split("\n"))
    return text


def _without_quotes(line: str, opener: str, closer: str) -> str:
    *closed, rest = line.split(closer)
    return "".join(part.partition(opener)[0] if opener in part else part + closer for part in closed) + rest


def count_sentences(text: str) -> int:
    """A stop ends one, unless it is quoted or in brackets. So does a line's end, unless the line ends in の."""
    joined = re.sub(r"(?<=.の)\n", "", "\n".join(line.strip() for line in text.splitlines()))
    lines = (_ASIDE.sub("x", line) for line in joined.split("\n"))
    return sum(len(re.findall(r"[。！？!?]|[^。！？!?]\Z", line)) for line in lines)
