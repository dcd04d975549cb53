"""What a prompt already asks for, as far as code can tell. Nothing is added to a prompt on a topic that it raises."""

from collections.abc import Container
from functools import lru_cache
from typing import Any

from pairsmith.constraints.languages import Pack, with_english
from pairsmith.constraints.languages.detection import language_of_request
from pairsmith.constraints.languages.names import languages_named
from pairsmith.constraints.scripts import canonical, straight
from pairsmith.schemas.base import Language


def demands_of(*turns: str) -> Container[str]:
    """The topics that any of these turns raises, each in its own language."""
    packs = dict.fromkeys(pack for turn in turns for pack in with_english(language_of_request(turn) or "en"))
    return _demands("\n".join(turns), tuple(packs))


def other_languages_in(language: Language, *turns: str) -> set[Language]:
    """Those that a turn is written in or names. The answer may be wanted in one of them."""
    found = set()
    for turn in turns:
        own = language_of_request(turn) or language
        found |= {own, *languages_named(turn if len(turn) < 2500 else f"{turn[:2000]} {turn[-500:]}", own)}
    return found - {language}


@lru_cache(maxsize=4)  # The stages that work on one row ask the same questions.
def _demands(prompt: str, packs: tuple[Pack, ...]) -> Container[str]:
    return _Demands(prompt, packs)


class _Demands:
    """A topic's pattern runs only when it is asked about."""

    def __init__(self, prompt: str, packs: tuple[Pack, ...]) -> None:
        self._prompt, self._packs = straight(canonical(prompt)), packs
        for pack in packs:
            self._prompt = pack.tasks["describes_the_input"].sub(" ", self._prompt)
        self._found: dict[str, bool] = {}

    def __contains__(self, topic: Any) -> bool:
        if topic not in self._found:
            self._found[topic] = any(pack.demands[topic].search(self._prompt) for pack in self._packs)
        return self._found[topic]
