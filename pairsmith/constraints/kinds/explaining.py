"""How much is said around a short answer or a piece of code. Little else can be asked of such tasks."""

import re
from collections.abc import Iterable, Iterator
from typing import Self

from pairsmith.constraints.kind import Hints, Kind
from pairsmith.constraints.shapes import Bounded, WithOrWithout
from pairsmith.constraints.tasks import Request, Task
from pairsmith.constraints.text import inside_code, outside_code, sentences, word_counts

_MAX_BARE_WORDS = 12
_HAS_ONE_ANSWER = re.compile(
    r"(?i)\b(?:classif\w+|categori[sz]e|sentiment|which (?:of|one|sentence)|whether|yes or no|true or false|options"
    r"|choices|hypothesis|determine|judge|decide|identify|choose|how (?:many|much)|calculate|solve|what is \d)"
)
_SPEAKS_OF_REASONS = re.compile(
    r"(?i)\b(?:explain|explanations?:? *$|why|reason|justif|step|rationale|think|thought|conscious)"
)
_GIVES_A_REASON = re.compile(
    r"(?i)\b(?:because|since|therefore|thus|so the|indicat|suggests|(?:reason|explanation)\w*\W{0,2}(?::| is| for| why))"
)
_COMMENT = re.compile(r"(?m)(?:^|[ \t])(?:# |// ?|/\*|<!--)[ \t]?[A-Za-z]{2}")
_MAY_BE_A_COMMENT = re.compile(r"#|//|/\*|<!--|--|\"\"\"|'''|(?m:^[ \t]*+(?:['%;]|REM\b))")
_WRITES = re.compile(r"(?i)\b(?:write|implement|create|develop|generate|convert|build|how (?:to|do|can))\b|写|实现")
_A_PROGRAM = re.compile(
    r"(?i)\b(?:code|function|script|program|algorithm|class|query|python|java\w*|typescript|golang|ruby|php|sql|react)\b"
    r"|\bc\+\+|\bc#|代码|函数|脚本|程序"
)


def _asks_for_code(prompt: str) -> bool:
    return bool(_WRITES.search(prompt[:300]) and _A_PROGRAM.search(prompt[:300]))


class Explanation(WithOrWithout):
    id = "content:explanation"
    weight, tasks = 2, frozenset({Task.LABEL, Task.MATHS})
    dimension, topics, languages = "inclusion", ("length",), ("en",)
    wordings = {
        "en": (
            "Give the answer {choice} an explanation.",
            "I want the answer {choice} the reasoning behind it.",
            "State your answer {choice} a justification.",
        ),
        "zh": ("答案{choice}解释。", "请给出答案，{choice}理由。", "作答时{choice}推理过程。"),
    }

    def check(self, text: str) -> bool:
        return (word_counts(text)[1] > _MAX_BARE_WORDS) == (self.choice == "with")

    def why(self, text: str) -> str:
        return f"{word_counts(text)[1]} words"

    def is_clear(self, text: str) -> bool:
        """Only a few words are surely a bare answer, and only a longer text that gives a reason surely explains."""
        words, gives_a_reason = word_counts(text)[1], bool(_GIVES_A_REASON.search(text))
        if words <= _MAX_BARE_WORDS:
            return not gives_a_reason and "=" not in text and (words <= 5 or len(sentences(text)) == 1)
        return words >= 20 and gives_a_reason

    def clashes(self, other: Kind) -> bool:
        return self.choice == "without" and bool(other.literals() or other.opening())

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        is_fit = _HAS_ONE_ANSWER.search(hints.prompt) and not _SPEAKS_OF_REASONS.search(hints.prompt)
        return super().candidates(hints) if is_fit else iter(())


class CodeComments(WithOrWithout):
    id = "code:comments"
    weight, tasks = 1.5, frozenset({Task.CODE})
    dimension, topics = "inclusion", ("comments",)
    wordings = {
        "en": (
            "Write the code {choice} comments.",
            "I want the code {choice} comments in it.",
            "The code should come {choice} comments.",
        ),
        "zh": ("代码{choice}注释。", "请给出代码，{choice}注释。", "写出的程序{choice}注释。"),
    }

    def check(self, text: str) -> bool:
        return bool(_COMMENT.search(inside_code(text) or text)) == (self.choice == "with")

    def why(self, text: str) -> str:
        return f"{len(_COMMENT.findall(inside_code(text) or text))} comments"

    def is_clear(self, text: str) -> bool:
        code = inside_code(text)
        is_shown_as_text = re.search(r"(?i)```(?:markdown|md|text)", text)
        return (
            bool(code.strip())
            and not is_shown_as_text
            and bool(_COMMENT.search(code) or not _MAY_BE_A_COMMENT.search(code))
        )

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return super().candidates(hints) if _asks_for_code(hints.prompt) else iter(())


class WordsBesideCode(Bounded):
    id = "code:explanation_words"
    weight, tasks = 1.5, frozenset({Task.CODE})
    dimension, topics, languages = "numerical", ("explanation",), ("en",)
    quantity, steps, typical = "words beside the code", (30, 50, 80, 100, 150, 200, 300), (30, 50, 100)
    wordings = {
        "en": (
            "Apart from the code, write {relation} {number} words.",
            "Explain the code in {relation} {number} words.",
            "The text around the code should come to {relation} {number} words.",
        ),
        "zh": (
            "代码之外的文字应{relation}{number}个单词。",
            "请用{relation}{number}个单词解释代码。",
            "不算代码，说明部分要{relation}{number}个单词。",
        ),
    }

    def count(self, text: str) -> int:
        return word_counts(outside_code(text))[0]

    def other_counts(self, text: str) -> Iterable[int]:
        return word_counts(outside_code(text))[1:]

    def is_clear(self, text: str) -> bool:
        return bool(inside_code(text).strip()) and super().is_clear(text)

    def fits(self, request: Request) -> bool:
        return self.relation == "less than" or self.number <= 150

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return super().candidates(hints) if _asks_for_code(hints.prompt) else iter(())
