"""Sets of languages that follow from the packs, so that a kind need not be edited when a language is added."""

from collections.abc import Callable, Sequence
from typing import Any

from pairsmith.constraints.languages.pack import Pack
from pairsmith.constraints.languages.registry import pack_languages, pack_of
from pairsmith.schemas.base import Language


class Languages(Sequence[Language]):
    """Those whose pack passes a test. With `or_without_a_pack` it also holds all others, though it lists none."""

    def __init__(self, test: Callable[[Pack], bool], *, or_without_a_pack: bool = False) -> None:
        self._test, self._or_without_a_pack = test, or_without_a_pack

    def __contains__(self, language: Any) -> bool:
        pack = pack_of(language)
        return self._test(pack) if pack else self._or_without_a_pack

    def _listed(self) -> tuple[Language, ...]:
        return tuple(filter(self.__contains__, pack_languages()))

    def __getitem__(self, place: Any) -> Any:
        return self._listed()[place]

    def __len__(self) -> int:
        return len(self._listed())


ANY_SCRIPT = Languages(lambda pack: True, or_without_a_pack=True)
WITH_A_PACK = Languages(lambda pack: True)
COUNTED_IN_WORDS = Languages(lambda pack: pack.counts == "words")
COUNTED_IN_CHARACTERS = Languages(lambda pack: pack.counts == "characters")


def having(*patterns: str) -> Languages:
    """Those whose pack has these patterns for responses."""
    return Languages(lambda pack: all(name in pack.responses for name in patterns))
