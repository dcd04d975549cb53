"""The rules in a system prompt or in a line of a rules file, as far as code can find them: a sentence at a time."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from pairsmith.constraints.languages import Pack, pack_of, packs_for
from pairsmith.constraints.languages.detection import evident_language
from pairsmith.constraints.languages.registry import pack_languages
from pairsmith.constraints.rules.sentences import given, is_conditional, read_sentence
from pairsmith.constraints.text import sentences
from pairsmith.schemas.base import Constraint

MAX_JUDGED_RULES = 20  # More would not get a judge's attention, so neighbouring sentences are then taken together.

_ITEM_MARK = re.compile(r"\s*(?:[-*•+]|\d{1,2}[.)])\s+")
_LEAD_IN = re.compile(r"[:：][\s*_]{0,9}$")
_HEADING = re.compile(r"\s*+(?:#.*|\*\*[^*]++\*\*\s*|<[^/<>][^<>]*+>\s*)")


def rules_in(system_prompt: str) -> list[Constraint]:
    """Those that code can check, and for the judge every other sentence that does more than name the assistant."""
    found = _read(system_prompt, _packs(system_prompt))
    judged = [rule.text for rule in found if not rule.kind]
    if len(judged) <= MAX_JUDGED_RULES:
        return list(found)
    size = math.ceil(len(judged) / MAX_JUDGED_RULES)
    together = (given(" ".join(judged[start : start + size])) for start in range(0, len(judged), size))
    return [*(rule for rule in found if rule.kind), *together]


def read_rule(text: str) -> list[Constraint]:
    """One rule: a constraint for each kind that it states, and the whole of it for the judge if it says any more."""
    found = _read(text, _packs(text))
    checked = [rule for rule in found if rule.kind]
    return checked if checked and len(checked) == len(found) else [*checked, given(text)]


def distinct(rules: Iterable[Constraint]) -> list[Constraint]:
    """Of rules that say the same, the first."""
    first: dict[tuple[str, str | None], Constraint] = {}
    for rule in rules:
        first.setdefault((rule.kind or rule.text.lower().rstrip(".。"), rule.args), rule)
    return list(first.values())


def _packs(text: str) -> tuple[Pack, ...]:
    """The language of a short rule cannot be detected, so the patterns of all languages are tried on it."""
    if len(text) > 300 and evident_language(text):
        return packs_for(text)
    return tuple(filter(None, map(pack_of, pack_languages())))


@lru_cache(maxsize=1024)  # Many rows share their rules.
def _read(text: str, packs: tuple[Pack, ...]) -> tuple[Constraint, ...]:
    return tuple(distinct(_by_sentence(text, packs)))


def _says(name: str, text: str, packs: tuple[Pack, ...]) -> bool:
    return any(pack.statements[name].search(text[:1000]) for pack in packs)


def _by_sentence(text: str, packs: tuple[Pack, ...]) -> Iterator[Constraint]:
    for line, is_general in _lines(text, packs):
        parts = sentences(line)
        for sentence, following in itertools.zip_longest(parts, parts[1:], fillvalue=""):
            is_label = _LEAD_IN.search(sentence) and not is_conditional(sentence, packs)
            if is_label or _says("role", sentence, packs):
                continue
            if is_general and not _says("exception", following, packs):
                read = read_sentence(sentence, packs, ends_its_line=not following)
            else:
                read = [given(sentence)]
            yield from read
            # What follows a condition, or the mention of a title or a summary, may be meant for that alone.
            is_general &= all(rule.kind for rule in read) or not _says("special_case", sentence, packs)


def _lines(text: str, packs: tuple[Pack, ...]) -> Iterator[tuple[str, bool]]:
    """Each line without its list mark, and whether what stands above it leaves it a rule for every response."""

    def is_general(label: str) -> bool:
        return _says("general_heading", label, packs) and not _says("special_case", label, packs)

    by_heading = by_lead_in = True
    is_in_code = was_item = False
    for line in filter(str.strip, text.splitlines()):
        item = _ITEM_MARK.match(line)
        is_in_code ^= line.count("```") % 2 == 1
        by_lead_in |= was_item and not item and not line[0].isspace()  # The list that it led in has ended.
        was_item = bool(item)
        if _HEADING.fullmatch(line):
            by_heading, by_lead_in = is_general(line), True
            continue
        yield line[item.end() :] if item else line, by_heading and by_lead_in and not is_in_code
        if _LEAD_IN.search(line):
            by_lead_in = is_general((sentences(line) or [line])[-1]) and (by_lead_in or not item)
