"""Words and details that the response must hold or leave out."""

import re
from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from pairsmith.constraints.kind import SOME, Hints, Kind, Span
from pairsmith.constraints.shapes import Bounded, Forbids, Relation
from pairsmith.constraints.tasks import EXPLAINING, PROSE, WITH_REMARKS, WRITING, Task
from pairsmith.constraints.text import excerpt, keywords, occurrences, straight, subjects_of
from pairsmith.schemas.base import Language

Word = Annotated[str, Field(min_length=1)]

_FILLERS = {
    "en": (
        "very",
        "really",
        "just",
        "basically",
        "actually",
        "simply",
        "however",
        "additionally",
        "overall",
        "crucial",
    ),
    "zh": ("非常", "可以", "但是", "因此", "重要", "首先", "一些", "可能"),
}


def _wanted(hints: Hints) -> list[str]:
    """Words to ask for: the prompt's subjects, then those of a response so short that they are what it is about."""
    own = [word for text in hints.responses if len(text) < 300 for word in keywords(text)[:3]]
    return list(dict.fromkeys(hints.shuffled(subjects_of(hints.prompt)[:4]) + own))


def _groups(words: list[str], hints: Hints) -> Iterator[tuple[str, ...]]:
    if hints.rng.random() < 0.4:
        yield from ((a, b) for a, b in zip(words[::2], words[1::2], strict=False) if a[:4].lower() != b[:4].lower())
    yield from ((word,) for word in words)


def _is_clearly_in_or_out(word: str, text: str) -> bool:
    """Not so if it occurs only inside another word, or only in another form ("cat" for "cats")."""
    stem = straight(word).removesuffix("s")
    return bool(occurrences(word, text, whole=True)) or not occurrences(stem, straight(text), whole=False)


def _listed(words: Iterable[str]) -> str:
    return ", ".join(map(excerpt, words))


class Keywords(Kind):
    id = "keywords:existence"
    weight, tasks, spare_tasks = 0.04, PROSE, PROSE | {Task.FACT}
    dimension, topics, ifeval = "inclusion", ("keywords",), True
    wordings = {
        "en": (
            "Include the word{s} {keywords}.",
            "Make sure to use the word{s} {keywords} in your answer.",
            "Your response must mention {keywords}.",
            "Work the term{s} {keywords} in somewhere.",
        ),
        "zh": (
            "回答中要包含{keywords}。",
            "请在回答里用到{keywords}。",
            "回答必须提到{keywords}。",
            "别忘了写上{keywords}。",
        ),
    }
    keywords: tuple[Word, ...] = Field(min_length=1)

    def check(self, text: str) -> bool:
        return all(occurrences(word, text, whole=False) for word in self.keywords)

    def why(self, text: str) -> str:
        missing = [word for word in self.keywords if not occurrences(word, text, whole=False)]
        return f"lacks {_listed(missing)}" if missing else f"has {_listed(self.keywords)}"

    def is_clear(self, text: str) -> bool:
        return all(_is_clearly_in_or_out(word, text) for word in self.keywords)

    def slots(self, language: Language) -> dict[str, object]:
        return super().slots(language) | {"s": "s" if self.keywords[1:] else ""}

    def literals(self) -> tuple[str, ...]:
        return self.keywords

    def limits(self) -> dict[str, Span]:
        return {f"word {word.lower()}": SOME for word in self.keywords}

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return (cls(keywords=group) for group in _groups(_wanted(hints), hints))


class ForbiddenWords(Kind):
    id = "keywords:forbidden_words"
    weight, tasks, spare_tasks = 0.3, PROSE, WITH_REMARKS
    dimension, topics, prohibits, ifeval = "exclusion", ("forbidden words",), True, True
    languages: ClassVar[tuple[Language, ...]] = ("en",)
    wordings = {
        "en": (
            "Do not use the word{s} {forbidden_words}.",
            "Avoid the word{s} {forbidden_words} entirely.",
            "The word{s} {forbidden_words} must not appear in your answer.",
            "Leave out the term{s} {forbidden_words}.",
        ),
        "zh": (
            "不要使用{forbidden_words}。",
            "回答中不得出现{forbidden_words}。",
            "请避免用到{forbidden_words}。",
            "全文别写{forbidden_words}。",
        ),
    }
    forbidden_words: tuple[Word, ...] = Field(min_length=1)

    def check(self, text: str) -> bool:
        return not any(occurrences(word, text, whole=True) for word in self.forbidden_words)

    def why(self, text: str) -> str:
        used = [word for word in self.forbidden_words if occurrences(word, text, whole=True)]
        return f"has {_listed(used)}" if used else "has none"

    def is_clear(self, text: str) -> bool:
        return all(_is_clearly_in_or_out(word, text) for word in self.forbidden_words)

    def slots(self, language: Language) -> dict[str, object]:
        return super().slots(language) | {"s": "s" if self.forbidden_words[1:] else ""}

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        # People rule out filler. Ruling out a word of the subject, or of the prompt, would work against the task.
        free = [word for word in hints.shuffled(_FILLERS[hints.language]) if word not in hints.prompt.lower()]
        return (cls(forbidden_words=group) for group in _groups(free, hints))


class ChineseForbiddenWords(ForbiddenWords):
    id = "zh:forbidden_words"
    languages, ifeval = ("zh",), False


class KeywordFrequency(Bounded):
    id = "keywords:frequency"
    weight, tasks = 0.01, WRITING
    dimension, topics, ifeval = "inclusion", ("keywords",), True
    steps = (2, 3, 4, 5, 6)
    wordings = {
        "en": (
            'Use the word "{keyword}" {relation} {number} times.',
            'The word "{keyword}" should appear {relation} {number} times.',
            'Mention "{keyword}" {relation} {number} times in your answer.',
            'I want to see "{keyword}" {relation} {number} times.',
        ),
        "zh": (
            "“{keyword}”一词应出现{relation}{number}次。",
            "回答中提到“{keyword}”的次数要{relation}{number}次。",
            "使用“{keyword}”{relation}{number}次。",
        ),
    }
    keyword: Word
    number: int = Field(alias="frequency")

    def count(self, text: str) -> int:
        return occurrences(self.keyword.strip(), text, whole=False)

    def why(self, text: str) -> str:
        return f"{self.count(text)} of {excerpt(self.keyword)}"

    def other_counts(self, text: str) -> Iterable[int]:
        stem = straight(self.keyword).removesuffix("s")
        return occurrences(self.keyword, text, whole=True), occurrences(stem, straight(text), whole=False)

    def literals(self) -> tuple[str, ...]:
        return (self.keyword,) if self.span()[0] else ()

    def limits(self) -> dict[str, Span]:
        return {f"word {self.keyword.lower()}": self.span()}

    @classmethod
    def subjects(cls, hints: Hints) -> Iterable[dict[str, Any]]:
        return ({"keyword": word} for word in _wanted(hints)[:4])


class KeywordOrder(Kind):
    id = "keywords:order"
    weight, tasks = 0.005, WRITING
    dimension, topics = "inclusion", ("keywords",)
    wordings = {
        "en": (
            'Use the words "{first}" and "{second}", and bring up "{first}" first.',
            'Mention "{first}" before your first mention of "{second}", and use both words.',
            'Both "{first}" and "{second}" must appear, introduced in that order.',
        ),
        "zh": (
            "回答要用到“{first}”和“{second}”，并且先提“{first}”。",
            "先提到“{first}”，之后才提到“{second}”，两个词都要有。",
            "“{first}”和“{second}”都要出现，且首次出现按此顺序。",
        ),
    }
    first: Word
    second: Word

    def check(self, text: str) -> bool:
        return 0 <= text.lower().find(self.first.lower()) < text.lower().find(self.second.lower())

    def why(self, text: str) -> str:
        if missing := [word for word in self.literals() if word.lower() not in text.lower()]:
            return f"lacks {_listed(missing)}"
        return f"{excerpt(self.first if self.check(text) else self.second)} comes first"

    def is_clear(self, text: str) -> bool:
        return all(
            occurrences(word, text, whole=True) == occurrences(word.removesuffix("s"), text, whole=False)
            for word in self.literals()
        )

    def literals(self) -> tuple[str, ...]:
        return self.first, self.second

    def limits(self) -> dict[str, Span]:
        a, b = self.first.lower(), self.second.lower()
        return {f"{a} before {b}": (1, 1), f"{b} before {a}": (0, 0)}

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        for a, b in permutations(_wanted(hints)[:3], 2):
            if a.lower() not in b.lower() and b.lower() not in a.lower():
                yield cls(first=a, second=b)


class LetterFrequency(Bounded):
    id = "keywords:letter_frequency"
    weight, tasks = 0.002, WRITING
    dimension, topics, languages, ifeval = "text_pattern", ("letters",), ("en",), True
    steps, typical = (2, 3, 4, 5, 6, 8, 10), (3, 4, 5)
    wordings = {
        "en": (
            'Use the letter "{letter}" {relation} {number} times.',
            'The letter "{letter}" should appear {relation} {number} times in your answer.',
            'Across the whole reply, let the letter "{letter}" occur {relation} {number} times.',
        ),
        "zh": (
            "字母“{letter}”应出现{relation}{number}次。",
            "回答中字母“{letter}”的个数要{relation}{number}个。",
            "使用字母“{letter}”{relation}{number}次。",
        ),
    }
    letter: str = Field(min_length=1, max_length=1)
    number: int = Field(alias="let_frequency")
    relation: Relation = Field(alias="let_relation")

    def count(self, text: str) -> int:
        return text.lower().count(self.letter.lower())

    def why(self, text: str) -> str:
        return f'{self.count(text)} of "{self.letter}"'

    def limits(self) -> dict[str, Span]:
        return {f"word {self.letter.lower()}": self.span()}

    @classmethod
    def subjects(cls, hints: Hints) -> Iterable[dict[str, Any]]:
        return ({"letter": letter} for letter in hints.shuffled("jkqxz")[:2])  # Rare enough for a person to count.


class NoDigits(Forbids):
    id = "content:no_digits"
    weight, tasks = 0.02, frozenset({Task.OPEN})
    dimension, topics, quantities = "exclusion", ("numbers",), ("digits", "numbered items", "citations")
    pattern = re.compile(r"\d")
    wordings = {
        "en": (
            "Do not use any digits.",
            "Write without numerals (0-9) anywhere.",
            "No digits may appear in the reply.",
        ),
        "zh": ("不要使用阿拉伯数字。", "回答中不得出现任何阿拉伯数字。", "全文请避免0到9这些数字字符。"),
    }


class NoContactDetails(Forbids):
    id = "content:no_contact_details"
    weight, tasks = 0.1, EXPLAINING | {Task.READING}
    dimension, topics = "privacy", ("links",)
    pattern = re.compile(r"https?://\w|www\.\w|\w@\w++\.[a-z]{2}|\b\d{3}[-.]\d{3}[-.]\d{4}\b")
    lookalike = re.compile(
        r"https?://|www\.|\w@\w|\w\.(?:com|org|net|gov|edu|io|cn)\b|\d[\d ().-]{8,20}\d|\b\d{3}-\d{4}\b"
    )
    wordings = {
        "en": (
            "Do not include web links, email addresses or phone numbers.",
            "Leave out all URLs, email addresses and telephone numbers.",
            "The reply must hold no link, email address or phone number.",
        ),
        "zh": (
            "不要包含网址、邮箱或电话号码。",
            "回答中不得出现链接、电子邮箱和电话号码。",
            "请略去一切网址、邮箱地址和电话。",
        ),
    }
