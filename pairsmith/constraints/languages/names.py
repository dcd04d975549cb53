"""What languages are called in other languages, from Unicode's CLDR."""

from collections.abc import Mapping
from functools import cache

from pairsmith.constraints.languages.registry import pack_of
from pairsmith.constraints.scripts import cached, tokens
from pairsmith.schemas.base import Language


@cache
def _names(worded_in: Language) -> Mapping[str, str]:
    from babel import Locale, localedata

    return dict(Locale(worded_in if localedata.exists(worded_in) else "en").languages)


def name_of(language: Language, worded_in: Language = "en") -> str:
    return _names(worded_in).get(language, language)


@cache
def _codes_by_name(worded_in: Language) -> dict[str, Language]:
    codes = {name.lower(): code for code, name in _names(worded_in).items() if len(code) == 2}
    if worded_in in ("zh", "ja"):  # Beside 英语 and 英語, people write 英文.
        codes |= {name[:-1] + "文": code for name, code in codes.items() if len(name) == 2}
    return codes


def language_called(name: str, worded_in: Language) -> Language | None:
    return _codes_by_name(worded_in).get(name.lower())


@cached
def languages_named(text: str, worded_in: Language) -> set[Language]:
    """Those whose names a text holds, as in "answer in French" or "auf Englisch"."""
    codes, lower = _codes_by_name(worded_in), text.lower()
    pack = pack_of(worded_in)
    if pack and pack.counts == "characters":
        return {code for name, code in codes.items() if name in lower}
    words = set(tokens(text))
    stems = {word[:-ending] for word in words for ending in (1, 2) if len(word) > 6}  # As in "englischer".
    return {codes[word] for word in codes.keys() & (words | stems)}
