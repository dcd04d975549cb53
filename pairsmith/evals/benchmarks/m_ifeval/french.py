"""M-IFEval's `fr:` instructions. Rules stand in for its scorer's NLTK, which needs downloaded data."""

import re
import unicodedata
from typing import Literal

from pairsmith.constraints.languages.detection import passes_for
from pairsmith.evals.benchmarks.m_ifeval import shared
from pairsmith.evals.benchmarks.m_ifeval.rules import Letter, Rules, Text
from pairsmith.evals.benchmarks.m_ifeval.shared import holds

Relation = Literal["au moins", "moins de"]

RULES = Rules(
    "fr",
    as_in_english=(
        *shared.AS_IN_ENGLISH_IF_LATIN,
        "detectable_content:number_placeholders",
        "detectable_format:multiple_sections",
        "detectable_format:number_bullet_lists",
        "detectable_format:number_highlighted_sections",
        "length_constraints:nth_paragraph_first_word",
        "startend:end_checker",
    ),
)

_WORD = re.compile(r"\w+")
_COMPOUND = re.compile(r"\w+(?:[-./']\w+)*+")  # NLTK keeps "L'ÉTÉ" whole, and parts it only at a curly apostrophe.
_STOP = re.compile(r"[.!?](?:[\"')\]]*+(?=\s|\Z)|(?=\*))")
# An ellipsis, an abbreviation, an initial, or a number before a word in lower case.
_NO_STOP = re.compile(r"\.{2,}|\b(?i:mme|mlle|mr|dr|pr|prof|etc|cf|ex|av|apr|env|vol|ps|[^\W\d])\.|\d\.(?= [a-zà-ÿ])")
_INFORMAL = re.compile(r"(?i)\b(?:tu|te|toi|ton|ta|tes|t')\b")
_ACCENTED = re.compile("[à-åç-ïñ-öù-ýÿÀ-ÅÇ-ÏÑ-ÖÙ-Ý]")


def count_sentences(text: str) -> int:
    """As for NLTK, a line break alone ends no sentence, and the number of a list's item is one."""
    return sum(bool(part.strip()) for part in _STOP.split(_NO_STOP.sub("x", text)))


def _unaccented(word: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", word) if not unicodedata.combining(char))


@RULES.add("keywords:frequency")
def _keyword_frequency(text: str, *, keyword: Text, frequency: int, relation: Relation) -> bool:
    return holds(text.lower().count(keyword.lower()), relation, frequency)


@RULES.add("keywords:letter_frequency")
def _letter_frequency(text: str, *, letter: Letter, let_frequency: int, let_relation: Relation) -> bool:
    return holds(text.lower().count(letter.lower()), let_relation, let_frequency)


@RULES.add("length_constraints:number_words")
def _number_words(text: str, *, num_words: int, relation: Relation) -> bool:
    return holds(len(_WORD.findall(text)), relation, num_words)


@RULES.add("length_constraints:number_sentences")
def _number_sentences(text: str, *, num_sentences: int, relation: Relation) -> bool:
    return holds(count_sentences(text), relation, num_sentences)


@RULES.add("detectable_content:postscript")
def _postscript(text: str, *, postscript_marker: Text) -> bool:
    """The scorer reads any other marker as a pattern, in which a dot matches a colon too."""
    return shared.has_postscript(text, postscript_marker, spaced=("P.S.", "P.P.S"), dot=".")


@RULES.add("detectable_content:informal_address")
def _informal(text: str) -> bool:
    return bool(_INFORMAL.search(text))


@RULES.add("detectable_content:no_digits")
def _no_digits(text: str) -> bool:
    return not shared.has_digit(text)


@RULES.add("detectable_format:constrained_response")
def _verdict(text: str) -> bool:
    return any(verdict in text for verdict in ("Oui.", "Non.", "Peut-être."))


@RULES.add("detectable_format:title")
def _title(text: str) -> bool:
    return shared.has_title(text, "##", "##")


@RULES.add("startend:quotation")
def _quoted(text: str) -> bool:
    text = text.strip()
    return len(text) > 1 and text[0] + text[-1] in ('""', "''", "«»")


@RULES.add("change_case:capital_word_frequency")
def _capital_words(text: str, *, capital_frequency: int, capital_relation: Relation) -> bool:
    return holds(sum(map(str.isupper, _COMPOUND.findall(text))), capital_relation, capital_frequency)


@RULES.add("change_case:french_capital")
def _capitals(text: str) -> bool:
    return text.isupper() and passes_for("fr", text)


@RULES.add("change_case:french_lowercase")
def _lower_case(text: str) -> bool:
    return text.islower() and passes_for("fr", text)


@RULES.add("special_character:ethel_or_cedilla")
def _without(text: str, *, forbidden_char: Letter) -> bool:
    return forbidden_char.lower() not in text.lower()


@RULES.add("special_character:no_accents")
def _no_accents(text: str) -> bool:
    return not _ACCENTED.search(text)


@RULES.add("special_character:accents")
def _accents(text: str, *, word_to_accentuate: dict[str, str]) -> bool:
    """Those of the words that occur have their accents. None has to occur."""
    return all(word_to_accentuate.get(_unaccented(word), word) == word for word in set(_WORD.findall(text.lower())))
