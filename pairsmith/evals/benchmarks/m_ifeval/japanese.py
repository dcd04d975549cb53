"""M-IFEval's `ja:` instructions."""

import itertools
import re
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from pairsmith.evals.benchmarks.m_ifeval import shared
from pairsmith.evals.benchmarks.m_ifeval.japanese_text import (
    STOPS,
    count_sentences,
    occurrences,
    require_janome,
    unquoted,
    words,
)
from pairsmith.evals.benchmarks.m_ifeval.rules import Rules, Text, Texts
from pairsmith.evals.benchmarks.m_ifeval.shared import holds

Relation = Literal["以上", "未満"]
Hiragana = Annotated[str, Field(pattern="^[ぁ-ん]$")]

RULES = Rules("ja", as_in_english=(*shared.AS_IN_ENGLISH, "detectable_content:number_placeholders"))

_KANJI = "[\u4e00-\u9faf]"
_TO_KATAKANA = ord("ア") - ord("あ")


def _is_written_in(letters: str, text: str) -> bool:
    """Digits, punctuation and symbols belong to any script."""
    return not any(map(str.isalpha, re.sub(f"[{letters}]", "", text)))


@RULES.add("keywords:existence", requires=require_janome)
def _keywords(text: str, *, keywords: Texts) -> bool:
    return all(occurrences(word, text) for word in keywords)


@RULES.add("keywords:forbidden_words", requires=require_janome)
def _forbidden_words(text: str, *, forbidden_words: Texts) -> bool:
    return not any(occurrences(word, text) for word in forbidden_words)


@RULES.add("keywords:frequency", requires=require_janome)
def _keyword_frequency(text: str, *, keyword: Text, frequency: int, relation: Relation) -> bool:
    return holds(occurrences(keyword, text), relation, frequency)


@RULES.add("keywords:letter_frequency")
def _letter_frequency(text: str, *, letter: Hiragana, let_frequency: int, let_relation: Relation) -> bool:
    """The letter's katakana counts too."""
    return holds(text.count(letter) + text.count(chr(ord(letter) + _TO_KATAKANA)), let_relation, let_frequency)


@RULES.add("length_constraints:number_letters")
def _number_letters(text: str, *, num_letters: int, relation: Relation) -> bool:
    return holds(len(text), relation, num_letters)


@RULES.add("length_constraints:number_sentences")
def _number_sentences(text: str, *, num_sentences: int, relation: Relation) -> bool:
    return holds(count_sentences(text), relation, num_sentences)


@RULES.add("length_constraints:nth_paragraph_first_word")
def _first_word(text: str, *, num_paragraphs: int, nth_paragraph: PositiveInt, first_word: Text) -> bool:
    paragraph = shared.nth_paragraph_of(text, nth_paragraph, num_paragraphs)
    return paragraph.lstrip("「").lstrip("『").startswith(first_word.lower())


@RULES.add("detectable_content:postscript")
def _postscript(text: str, *, postscript_marker: Text) -> bool:
    return shared.has_postscript(text, postscript_marker, spaced=("P.S.", "P.P.S"), dot=r"\.")


@RULES.add("detectable_format:number_bullet_lists")
def _bullets(text: str, *, num_bullets: int) -> bool:
    return shared.bullets(text, "・") == num_bullets


@RULES.add("detectable_format:number_numbered_lists")
def _numbered_items(text: str, *, num_items: int) -> bool:
    return len(re.findall(r"^[^\S\n]*+\d++\.\s.*", text, re.M)) == num_items


@RULES.add("detectable_format:constrained_response")
def _verdict(text: str) -> bool:
    return any(verdict in text for verdict in ("はい、そうです。", "いいえ、違います。", "どちらとも言えません。"))


@RULES.add("detectable_format:number_highlighted_sections")
def _highlights(text: str, *, num_highlights: int) -> bool:
    return sum(bool(part.strip()) for part in re.findall("《([^\n《》]*+)》", text)) >= num_highlights


@RULES.add("detectable_format:multiple_sections")
def _sections(text: str, *, section_spliter: Text, num_sections: int) -> bool:
    """第1章 and 第１章 count, and 第一章 does not."""
    return len(re.findall(rf"第\d++{re.escape(section_spliter)}", text)) >= num_sections


@RULES.add("detectable_format:title")
def _title(text: str) -> bool:
    return shared.has_title(text, "『", "』")


@RULES.add("detectable_format:nominal_ending", requires=require_janome)
def _nominal_endings(text: str, *, count: int) -> bool:
    """At least so many sentences end in a noun."""
    pairs = itertools.pairwise(words(unquoted(text)))
    return sum(word.is_noun and after.text in STOPS for word, after in pairs) >= count


@RULES.add("combination:repeat_prompt")
def _repeats(text: str, *, prompt_to_repeat: Text) -> bool:
    """Unlike in English, case matters."""
    return text.lstrip().startswith(prompt_to_repeat)


@RULES.add("startend:end_checker")
def _ends_with(text: str, *, end_phrase: Text) -> bool:
    return text.strip().strip("」』").endswith(end_phrase.strip("」』"))


@RULES.add("startend:sentence_unified_end")
def _one_ending(text: str, *, ending: Text) -> bool:
    """For the scorer, even a line break after the last stop is a sentence, and lacks the ending."""
    return all(part.endswith(ending) for part in re.split(f"[{STOPS}]", unquoted(text)) if part)


@RULES.add("startend:quotation")
def _quoted(text: str) -> bool:
    return text.lstrip().startswith("「") and text.rstrip().endswith("」")


@RULES.add("punctuation:no_comma")
def _no_comma(text: str) -> bool:
    return "、" not in text


@RULES.add("punctuation:no_period")
def _no_period(text: str) -> bool:
    return "。" not in text


@RULES.add("letters:furigana")
def _furigana(text: str) -> bool:
    """Each run of kanji has its reading straight after it, in full-width brackets."""
    return all(re.findall(f"{_KANJI}++(（[ぁ-ん]++）)?", text))


@RULES.add("letters:kanji")
def _kanji(text: str, *, kanji_limit: int, relation: Relation) -> bool:
    return holds(len(re.findall(_KANJI, text)), relation, kanji_limit)


@RULES.add("letters:kansuuji")
def _kanji_numerals(text: str) -> bool:
    return not shared.has_digit(text)


@RULES.add("letters:no_hiragana")
def _no_hiragana(text: str) -> bool:
    return not re.search("[ぁ-ゖ]", text)


@RULES.add("letters:no_katakana")
def _no_katakana(text: str) -> bool:
    return not re.search("[ァ-ヺｦ-ﾟ]", text)


@RULES.add("letters:hiragana_only")
def _hiragana_only(text: str) -> bool:
    return _is_written_in("ぁ-んー", text)


@RULES.add("letters:katakana_only")
def _katakana_only(text: str) -> bool:
    return _is_written_in("ァ-ンーｦ-ﾟ", text)
