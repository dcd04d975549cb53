"""Punctuation marks and emoji."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal, Self

from pairsmith.constraints.kind import NONE, Hints, Kind, Span
from pairsmith.constraints.shapes import Bounded, Counted, Forbids
from pairsmith.constraints.tasks import PROSE, WRITING, Request, Task
from pairsmith.schemas.base import Language

Mark = Literal["exclamation mark", "question mark", "colon", "semicolon", "round bracket"]

_MARKS: dict[Mark, tuple[str, str]] = {
    "exclamation mark": ("!！", "感叹号"),
    "question mark": ("?？", "问号"),
    "colon": (":：", "冒号"),
    "semicolon": (";；", "分号"),
    "round bracket": ("()（）", "圆括号"),
}
_EXCLAIMED = re.compile(r"\b([a-z]{2,20}|Sure|Certainly|Absolutely|Hello|Yes|Enjoy)!(?= [A-Z]|[ \t]{0,4}(?:\n|\Z))")


def _name(mark: Mark, language: Language) -> str:
    return _MARKS[mark][1] if language == "zh" else mark


class NoComma(Forbids):
    id = "punctuation:no_comma"
    weight, tasks = 0.02, PROSE
    dimension, topics, ifeval = "text_pattern", ("commas",), True
    languages: ClassVar[tuple[Language, ...]] = ("en",)
    pattern = re.compile(",")
    wordings = {
        "en": (
            "Do not use any commas.",
            "Write your answer without commas.",
            "Commas are not allowed.",
            "Leave out every comma.",
        ),
        "zh": ("不要使用逗号。", "回答中不得出现任何逗号。", "全文请避免逗号。"),
    }


class ChineseNoComma(NoComma):
    id = "zh:no_comma"
    languages, ifeval = ("zh",), False
    pattern = re.compile("[,，]")
    lookalike = re.compile("[,，、]")


class AvoidMark(Kind):
    id = "punctuation:avoid_mark"
    weight, tasks = 0.3, PROSE
    dimension, topics, prohibits = "text_pattern", ("marks",), True
    wordings = {
        "en": (
            "Do not use any {mark}s.",
            "Write without {mark}s.",
            "Your answer must contain no {mark}s.",
            "Steer clear of {mark}s.",
        ),
        "zh": ("不要使用{mark}。", "回答中不得出现{mark}。", "全文请避免{mark}。"),
    }
    mark: Mark

    def check(self, text: str) -> bool:
        return not any(char in text for char in _MARKS[self.mark][0])

    def why(self, text: str) -> str:
        return f"{self.mark}s: {sum(map(text.count, _MARKS[self.mark][0]))}"

    def edit(self, text: str) -> str | None:
        """Only an exclamation mark that ends a sentence, after an ordinary word, becomes a full stop."""
        if self.mark != "exclamation mark" or "`" in text:
            return None
        return _EXCLAIMED.sub(r"\1.", re.sub("(?<=[\u3400-\u9fff])！(?!！)", "。", text))

    def fits(self, request: Request) -> bool:
        return self.mark not in ("colon", "question mark") or (
            request.task == Task.OPEN and request.highest_floor > 100
        )

    def slots(self, language: Language) -> dict[str, object]:
        return {"mark": _name(self.mark, language)}

    def limits(self) -> dict[str, Span]:
        return {self.mark: NONE}

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        usual: list[Mark] = ["exclamation mark", *hints.shuffled(["semicolon", "round bracket"])]
        rare: list[Mark] = hints.shuffled(["question mark", "colon"]) if hints.rng.random() < 0.2 else []
        return (cls(mark=mark) for mark in (usual if hints.rng.random() < 0.6 else usual[::-1]) + rare)


class MarkCount(Bounded):
    id = "punctuation:mark_count"
    weight, tasks = 0.01, WRITING
    dimension, topics = "text_pattern", ("marks",)
    steps, typical = (1, 2, 3, 4), (1, 2)
    wordings = {
        "en": (
            "Use {relation} {number} {mark}{s}.",
            "Your answer should contain {relation} {number} {mark}{s}.",
            "Have {relation} {number} {mark}{s} in the reply.",
        ),
        "zh": (
            "回答中的{mark}应{relation}{number}个。",
            "请使用{relation}{number}个{mark}。",
            "全文{mark}的个数要{relation}{number}个。",
        ),
    }
    mark: Mark

    def count(self, text: str) -> int:
        return sum(map(text.count, _MARKS[self.mark][0]))

    def counted(self) -> str:
        return f"{self.mark}s"

    def slots(self, language: Language) -> dict[str, object]:
        return super().slots(language) | {"mark": _name(self.mark, language)}

    def limits(self) -> dict[str, Span]:
        return {self.mark: self.span()}

    @classmethod
    def subjects(cls, hints: Hints) -> Iterable[dict[str, Any]]:
        return ({"mark": mark} for mark in hints.shuffled(("exclamation mark", "question mark", "colon")))


class Emoji(Counted):
    id = "punctuation:emoji"
    weight, tasks = 0.5, frozenset({Task.OPEN, Task.PIECE})
    cue = re.compile(
        r"(?i)\b(?:post|social|instagram|fun|party|birthday|holiday|child|kids?|ideas|hobby|friend)\b|朋友|生日"
    )
    dimension, topics = "text_pattern", ("emoji",)
    quantity, steps, typical = "emoji", (1, 2, 3), (1, 2)
    wordings = {
        "en": (
            "Use at least {number} emoji.",
            "Add {number} or more emoji to your answer.",
            "Brighten it with no fewer than {number} emoji.",
        ),
        "zh": (
            "请使用至少{number}个表情符号。",
            "回答中要有不少于{number}个emoji。",
            "加上{number}个或更多的表情符号。",
        ),
    }

    def count(self, text: str) -> int:
        return 0 if text.isascii() else len(re.findall("[\U0001f300-\U0001f3fa\U0001f400-\U0001faff]", text))

    def other_counts(self, text: str) -> Iterable[int]:
        symbols = len(re.findall("[\u2600-\u27bf\u2b50\U0001f1e6-\U0001f1ff]", text))
        return self.count(text) + symbols, self.count(text) - text.count("\u200d")
