"""M-IFEval's `es:` instructions. Rules stand in for its scorer's spaCy, which needs a downloaded model."""

import re
import string
import unicodedata
from typing import Literal

from pydantic import PositiveInt

from pairsmith.constraints import make_kind
from pairsmith.constraints.languages.detection import passes_for
from pairsmith.evals.benchmarks.m_ifeval import shared
from pairsmith.evals.benchmarks.m_ifeval.rules import Letter, Rules, Text
from pairsmith.evals.benchmarks.m_ifeval.shared import holds

Relation = Literal["al menos", "como máximo"]
AtLeast = Literal["al menos"]  # Where the scorer would read "como máximo" as this too, it is refused.

RULES = Rules("es", as_in_english=(*shared.AS_IN_ENGLISH_IF_LATIN, "detectable_format:title", "startend:quotation"))

_WORD = re.compile(r"\w+(?:(?:[-'’.]|[,:/](?=\d))\w+)*+")
_LIST_MARK = re.compile(r"^(?:\d++\.|[-*])\s*+")
_STOP = re.compile(r"[.!?…](?=[\"'”»)*]{0,3}\s)")
_ABBREVIATION = re.compile(r"\b(?:Sra?|Srta|Dra?|Prof|Uds?|EE|ej|aprox|pág|núm|vs|[A-Zp])\.")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _unlisted(text: str) -> str:
    """Without the marks of list items, and without the blank lines before those."""
    kept: list[str] = []
    for line in text.split("\n"):
        if mark := _LIST_MARK.match(line.lstrip()):
            while kept and not kept[-1].strip():
                kept.pop()
        kept.append(line.lstrip()[mark.end() :] if mark else line)
    return "\n".join(kept)


def count_words(text: str) -> int:
    """The scorer counts every token but punctuation, so a symbol is a word, and so is a gap between paragraphs."""
    text = _unlisted(text)
    symbols = sum(unicodedata.category(char).startswith("S") for char in text)
    return len(_WORD.findall(text)) + symbols + len(re.findall(r"\A\s+|\s{2,}", text))


def count_sentences(text: str) -> int:
    parts = _STOP.split(_ABBREVIATION.sub("x", _unlisted(text)))
    return sum(bool(_WORD.search(part)) for part in parts)


def _words_with(letters: str, text: str) -> int:
    return sum(any(letter in word for letter in letters) for word in _WORD.findall(text.lower()))


def _has_between(opener: str, closer: str, text: str) -> bool:
    return any(part.partition(opener)[2].lstrip(opener).strip() for part in text.split(closer)[:-1])


@RULES.add("keywords:frequency")
def _keyword_frequency(text: str, *, keyword: Text, frequency: int, relation: Relation) -> bool:
    return holds(text.lower().count(keyword.lower()), relation, frequency)


@RULES.add("keywords:letter_frequency")
def _letter_frequency(text: str, *, letter: Letter, let_frequency: int, let_relation: Relation) -> bool:
    return holds(text.lower().count(letter.lower()), let_relation, let_frequency)


@RULES.add("length_constraints:number_words")
def _number_words(text: str, *, num_words: int, relation: Relation) -> bool:
    return holds(count_words(text), relation, num_words)


@RULES.add("length_constraints:number_sentences")
def _number_sentences(text: str, *, num_sentences: int, relation: Relation) -> bool:
    return holds(count_sentences(text), relation, num_sentences)


@RULES.add("length_constraints:nth_paragraph_first_word")
def _first_words(text: str, *, num_paragraphs: int, nth_paragraph: PositiveInt, first_word: Text) -> bool:
    """`first_word` may be a phrase. Only ASCII punctuation is overlooked, so "¿Qué" is not "qué"."""
    wanted = first_word.lower().split()
    found = shared.nth_paragraph_of(text, nth_paragraph, num_paragraphs).lower().split()[: len(wanted)]
    return [word.translate(_NO_PUNCTUATION) for word in found] == wanted


@RULES.add("detectable_content:number_placeholders")
def _placeholders(text: str, *, num_placeholders: int, relation: AtLeast) -> bool:
    return make_kind("detectable_content:number_placeholders", {"num_placeholders": num_placeholders}).check(text)


@RULES.add("detectable_content:postscript")
def _postscript(text: str, *, postscript_marker: Text) -> bool:
    return shared.has_postscript(text, postscript_marker, spaced=("P.D.",), dot=".")


@RULES.add("detectable_format:number_bullet_lists")
def _bullets(text: str, *, num_bullets: int) -> bool:
    """Unlike in English, a line that opens with a hyphen is no bullet."""
    return shared.bullets(text, "*") == num_bullets


@RULES.add("detectable_format:constrained_response")
def _verdict(text: str) -> bool:
    return any(verdict in text for verdict in ("Sí.", "No.", "Quizás."))


@RULES.add("detectable_format:number_highlighted_sections")
def _highlights(text: str, *, num_highlights: int, relation: AtLeast) -> bool:
    return make_kind("detectable_format:number_highlighted_sections", {"num_highlights": num_highlights}).check(text)


@RULES.add("detectable_format:multiple_sections")
def _sections(text: str, *, section_spliter: Text, num_sections: int, relation: AtLeast) -> bool:
    args = {"section_spliter": section_spliter, "num_sections": num_sections}
    return make_kind("detectable_format:multiple_sections", args).check(text)


@RULES.add("punctuation:question_marks")
def _question(text: str) -> bool:
    return _has_between("¿", "?", text)


@RULES.add("punctuation:exclamation_marks")
def _exclamation(text: str) -> bool:
    return _has_between("¡", "!", text)


@RULES.add("startend:end_checker")
def _ends_with(text: str, *, end_phrase: Text) -> bool:
    """A full stop may follow the phrase."""
    return text.strip().strip('"').lower().removesuffix(".").endswith(end_phrase.lower())


@RULES.add("change_case:capital_word_frequency")
def _capital_words(text: str, *, capital_frequency: int, capital_relation: Relation) -> bool:
    return holds(sum(map(str.isupper, _WORD.findall(text))), capital_relation, capital_frequency)


@RULES.add("change_case:spanish_capital")
def _capitals(text: str) -> bool:
    letters = filter(str.isalpha, unicodedata.normalize("NFKD", text))
    return all(map(str.isupper, letters)) and passes_for("es", text)


@RULES.add("change_case:spanish_lowercase")
def _lower_case(text: str) -> bool:
    return text.islower() and passes_for("es", text)


@RULES.add("special_character:enie")
def _enie(text: str, *, let_frequency: int) -> bool:
    return _words_with("ñ", text) == let_frequency


@RULES.add("special_character:dieresis")
def _dieresis(text: str, *, let_frequency: int) -> bool:
    return _words_with("ü", text) == let_frequency


@RULES.add("special_character:tildes")
def _tildes(text: str, *, num_words: int, relation: Relation) -> bool:
    return holds(_words_with("áéíóú", text), relation, num_words)
