"""Languages: a pack of wordings and patterns for each of some, and what can be told of all the others."""

from pairsmith.constraints.languages.detection import language_of, language_of_prompt
from pairsmith.constraints.languages.pack import Pack
from pairsmith.constraints.languages.registry import ENGLISH, pack_of, with_english
from pairsmith.constraints.languages.scopes import (
    ANY_SCRIPT,
    COUNTED_IN_CHARACTERS,
    COUNTED_IN_WORDS,
    WITH_A_PACK,
    having,
)

__all__ = [
    "ANY_SCRIPT", "COUNTED_IN_CHARACTERS", "COUNTED_IN_WORDS", "ENGLISH", "WITH_A_PACK", "Pack", "having",
    "language_of", "language_of_prompt", "pack_for", "pack_of", "with_english",
]  # fmt: skip


def pack_for(text: str) -> Pack:
    """The pack of the text's language, or else the English one."""
    return pack_of(language_of(text)) or ENGLISH
