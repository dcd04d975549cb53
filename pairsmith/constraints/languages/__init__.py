"""Languages: a pack of wordings and patterns for each of some, and what can be told of all the others."""

from pairsmith.constraints.languages.detection import language_of, language_of_prompt, language_of_request
from pairsmith.constraints.languages.pack import Pack
from pairsmith.constraints.languages.registry import ENGLISH, pack_of, pack_or_english, with_english
from pairsmith.constraints.languages.scopes import (
    ANY_SCRIPT,
    COUNTED_IN_CHARACTERS,
    COUNTED_IN_WORDS,
    WITH_A_PACK,
    having,
)

__all__ = [
    "ANY_SCRIPT", "COUNTED_IN_CHARACTERS", "COUNTED_IN_WORDS", "ENGLISH", "WITH_A_PACK", "Pack", "having",
    "language_of", "language_of_prompt", "pack_for", "pack_of", "pack_or_english", "packs_for", "packs_for_request",
    "with_english",
]  # fmt: skip


def pack_for(text: str) -> Pack:
    """The pack of the text's language, or else the English one."""
    return pack_or_english(language_of(text))


def packs_for(text: str) -> tuple[Pack, ...]:
    """The pack of the text's language, if it has one, and the English one."""
    return with_english(language_of(text))


def packs_for_request(turn: str) -> tuple[Pack, ...]:
    """As `packs_for`, by the language of a message's order and not of a passage that comes with it."""
    return with_english(language_of_request(turn) or "en")
