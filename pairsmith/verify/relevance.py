"""Whether a response is about its prompt, by a small encoder, where there is no judge to say."""

import asyncio
import logging
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from pairsmith.constraints.short_answers import has_the_form_of_its_answer
from pairsmith.constraints.tasks import Task, request_of
from pairsmith.constraints.text import is_english
from pairsmith.llm.cache import Cache
from pairsmith.schemas.base import digest

log = logging.getLogger("pairsmith")

MIN_COSINE = 0.2
_PART = 700  # Characters, which the encoder reads whole.


class Relevance:
    """The encoder is loaded for the first score that `cache` lacks. If it cannot be, this warns and abstains."""

    def __init__(self, encoder: str, cache: Cache | None = None) -> None:
        self.name, self._cache = encoder, cache
        self.scored = 0  # Responses that it has given a score, in this run or from the cache.
        self.unavailable = ""  # Why the encoder could not be loaded.
        self._encoder: Any = None
        self._turn = asyncio.Lock()

    async def is_off_topic(self, request: str, response: str, earlier: Sequence[str] = ()) -> bool:
        """`earlier` are the conversation's other turns, of which a follow-up such as "Why?" takes its subject."""
        if not (is_english(request) and is_english(response)) or has_the_form_of_its_answer(response, request):
            return False
        if request_of(request).task == Task.TRANSLATION and not is_english(request[-200:]):
            return False
        score = await self._cosine([*_parts(request), *(turn[:_PART] for turn in earlier[-2:])], _parts(response))
        return score is not None and score < MIN_COSINE

    async def _cosine(self, asked: list[str], said: list[str]) -> float | None:
        key = f"relevance {digest(self.name, asked, said)}"
        score = self._cache.recall(key) if self._cache else None
        if score is None:
            async with self._turn:
                score = await asyncio.to_thread(self._encode, asked, said)
            if self._cache and score is not None:
                self._cache.remember({key: score})
        self.scored += score is not None
        return score

    def _encode(self, asked: list[str], said: list[str]) -> float | None:
        if not (self._encoder or self.unavailable):
            self._load()
        return round(self._encoder.best_cosine(asked, said), 4) if self._encoder else None

    def _load(self) -> None:
        if find_spec("torch") and find_spec("transformers"):
            try:
                from pairsmith.verify.encoder import Encoder

                self._encoder = Encoder(self.name)
                return
            except Exception as error:  # transformers raises its own errors, the Hub client's and OSError.
                self.unavailable = f"{self.name} could not be loaded ({type(error).__name__})"
        else:
            self.unavailable = "its encoder needs torch: pip install '.[local]'"
        log.warning("Relevance is not checked, since %s. Name a --judge, or --set relevance=none.", self.unavailable)


def _parts(text: str) -> list[str]:
    """The start of a text, and of a long one also its end, where a prompt often has its question."""
    text = text.strip()
    first = text.partition("\n\n")[0]
    parts = [text[:_PART], *([text[-_PART // 2 :]] if len(text) > _PART else [])]
    return parts + ([first] if 30 < len(first) < len(parts[0]) / 2 else [])
