"""The shape of the response as a whole."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

from pydantic import Field

from pairsmith.constraints.kind import SOME, Hints, Kind, Span
from pairsmith.constraints.protected import is_plain_prose
from pairsmith.constraints.shapes import Counted, Exactly
from pairsmith.constraints.tasks import EXPLAINING, WRITING, Task
from pairsmith.constraints.text import excerpt, lines, paragraphs, tokens

_WHOLE = ("layout", "length", "start", "end", "title")
_VERDICTS = ("My answer is yes.", "My answer is no.", "My answer is maybe.")


def _parts(text: str, divider: str) -> list[str] | None:
    """The parts between dividers; None if one is empty, other than before the first or after the last."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else None


class DividedParagraphs(Exactly):
    id = "length_constraints:number_paragraphs"
    weight, tasks = 0.02, WRITING
    dimension, topics, ifeval = "numerical", ("layout", "length", "emphasis"), True
    quantity, steps = "divided paragraphs", (2, 3, 4, 5)
    wordings = {
        "en": (
            "Write exactly {number} paragraphs, separated by the Markdown divider ***.",
            "Split your answer into {number} parts, with *** between them.",
            "Give {number} paragraphs and put a line of *** between each and the next.",
        ),
        "zh": (
            "请写恰好{number}段，段与段之间用***分隔。",
            "把回答分成{number}部分，中间以***隔开。",
            "全文共{number}段，相邻两段之间加一行***。",
        ),
    }
    number: int = Field(alias="num_paragraphs")

    def count(self, text: str) -> int:
        return len(_parts(text, "***") or ())

    def other_counts(self, text: str) -> Iterable[int]:
        dividers = sum(line.strip() == "***" for line in lines(text))
        return dividers + 1, len([part for part in paragraphs(text) if part.strip() != "***"]) if dividers else 1

    def edit(self, text: str) -> str | None:
        return "\n\n***\n\n".join(paragraphs(text)) if is_plain_prose(text) else None


class ParagraphFirstWord(Kind):
    id = "length_constraints:nth_paragraph_first_word"
    weight, tasks = 0.005, WRITING
    dimension, topics, languages, ifeval = "template", ("layout", "length", "start"), ("en",), True
    wordings = {
        "en": (
            'Write exactly {num_paragraphs} paragraphs with a blank line between them, and start '
            'paragraph {nth_paragraph} with "{first_word}".',
            'Use {num_paragraphs} paragraphs, separated by blank lines. The first word of paragraph '
            '{nth_paragraph} must be "{first_word}".',
            'Of exactly {num_paragraphs} paragraphs, number {nth_paragraph} has to open with the word "{first_word}".',
        ),
        "zh": (
            "请写恰好{num_paragraphs}段，以空行分隔，第{nth_paragraph}段以“{first_word}”开头。",
            "全文分{num_paragraphs}段，段间空一行，第{nth_paragraph}段的第一个词必须是“{first_word}”。",
            "共写{num_paragraphs}段，其中第{nth_paragraph}段用“{first_word}”起头。",
        ),
    }  # fmt: skip
    num_paragraphs: int
    nth_paragraph: int = Field(ge=1)
    first_word: str = Field(min_length=1)

    def check(self, text: str) -> bool:
        parts = text.split("\n\n")
        count = sum(bool(part.strip()) for part in parts)
        if count != self.num_paragraphs or self.nth_paragraph > count:
            return False
        word = next(iter(parts[self.nth_paragraph - 1].split()), "").lstrip("'").lstrip('"')
        return re.split(r"""[.,?!'"]""", word)[0].lower() == self.first_word.lower()

    def why(self, text: str) -> str:
        parts = paragraphs(text)
        nth = "".join(parts[self.nth_paragraph - 1 : self.nth_paragraph])
        return f"{len(parts)} paragraphs" + (
            f"; number {self.nth_paragraph} starts with {excerpt(nth, 20)}" if nth else ""
        )

    def is_clear(self, text: str) -> bool:
        parts = lines(text)
        nth = parts[self.nth_paragraph - 1 : self.nth_paragraph]
        seen = len(parts) == self.num_paragraphs and tokens("".join(nth))[:1] == tokens(self.first_word)
        return seen == self.check(text)

    def limits(self) -> dict[str, Span]:
        return {"paragraphs": (self.num_paragraphs, self.num_paragraphs)}

    def literals(self) -> tuple[str, ...]:
        return (self.first_word,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        for text in hints.shuffled(hints.responses):
            if 2 <= len(parts := paragraphs(text)) <= 6:
                place = hints.rng.randrange(len(parts))
                if word := re.match(r"[A-Z][a-z]+(?=[ ,])", parts[place]):
                    yield cls(num_paragraphs=len(parts), nth_paragraph=place + 1, first_word=word[0])
        for word_ in hints.shuffled(("Overall", "Finally", "However")):
            count = hints.rng.choice((2, 3))
            yield cls(num_paragraphs=count, nth_paragraph=count, first_word=word_)


class Sections(Counted):
    id = "detectable_format:multiple_sections"
    weight, tasks = 0.05, EXPLAINING
    dimension, topics, ifeval = "hierarchy", ("layout", "length", "numbers", "case"), True
    quantity, steps = "sections", (2, 3, 4, 5)
    wordings = {
        "en": (
            'Divide the answer into at least {number} sections, headed "{section_spliter} 1", '
            '"{section_spliter} 2" and so on.',
            'Use {number} or more sections, each opening with "{section_spliter}" and its number.',
            'Label no fewer than {number} parts of the reply as "{section_spliter} N", where N counts up in digits.',
        ),
        "zh": (
            "把回答分成至少{number}节，依次标为“{section_spliter} 1”“{section_spliter} 2”等。",
            "请写不少于{number}节，每节以“{section_spliter}”加阿拉伯数字开头。",
            "回答要有{number}个或更多小节，标题形如“{section_spliter} 1”。",
        ),
    }  # fmt: skip
    section_spliter: str = Field(min_length=1)  # IFEval's spelling.
    number: int = Field(alias="num_sections")

    def count(self, text: str) -> int:
        return len(re.findall(rf"{re.escape(self.section_spliter.strip())}\s?\d+", text))

    def other_counts(self, text: str) -> Iterable[int]:
        return (len(set(re.findall(rf"(?im)^[^\w\n]{{0,8}}{re.escape(self.section_spliter)}\s?(\d+)", text))),)

    def limits(self) -> dict[str, Span]:
        name = self.section_spliter
        cases = {"capital letters": name != name.lower(), "small letters": name != name.upper(), "digits": True}
        return {quantity: SOME for quantity, present in cases.items() if present and self.number > 0}

    @classmethod
    def subjects(cls, hints: Hints) -> Iterable[dict[str, Any]]:
        names = ("部分", "步骤") if hints.language == "zh" else ("Section", "Part", "Step")
        return ({"section_spliter": name} for name in hints.shuffled(names))


class Json(Kind):
    id = "detectable_format:json_format"
    weight, tasks = 0.12, frozenset({Task.OPEN, Task.READING, Task.FACT})
    cue = re.compile(r"(?i)\A(?:list|name|give|what|which|who|when|where|summari[sz]e|compare)\b|列|哪|什么")
    dimension, ifeval = "output_format", True
    topics = (*_WHOLE, "emphasis", "commas", "marks", "brackets", "sentence length", "case")
    wordings = {
        "en": (
            "Give your whole answer as valid JSON.",
            "Respond in JSON and nothing else. A Markdown code fence around it is fine.",
            "The entire output has to parse as JSON.",
        ),
        "zh": ("请把整个回答写成合法的JSON。", "只输出JSON，可以放在Markdown代码块里。", "全部输出必须能按JSON解析。"),
    }

    def check(self, text: str) -> bool:
        try:
            json.loads(re.sub(r"\A```(?:json|Json|JSON)?", "", text.strip()).removesuffix("```"))
        except (ValueError, RecursionError):
            return False
        return True

    def is_clear(self, text: str) -> bool:
        return not self.check(text) or "{" in text or "[" in text  # A bare number is JSON only to a parser.

    def why(self, text: str) -> str:
        return "is JSON" if self.check(text) else "does not parse as JSON"

    def clashes(self, other: Kind) -> bool:
        return "end" in other.topics or "person" in other.topics


class TwoResponses(Kind):
    id = "combination:two_responses"
    weight, tasks, cue = 0.1, WRITING, re.compile(r"(?i)\b(?:write|draft|suggest|come up with|describe)\b|写|建议")
    dimension, topics, ifeval = "template", (*_WHOLE, "emphasis"), True
    wordings = {
        "en": (
            "Give two different answers, separated by six asterisks: ******",
            "Offer exactly two distinct responses, with ****** between them.",
            "Answer twice, in different ways, and divide the two with a line of ******",
        ),
        "zh": (
            "请给出两个不同的回答，用六个星号******分隔。",
            "提供恰好两种不同的答复，中间写******。",
            "用两种方式各答一次，两者之间加一行******。",
        ),
    }

    def check(self, text: str) -> bool:
        parts = _parts(text, "******") or []
        return len(parts) == 2 and parts[0] != parts[1]

    def why(self, text: str) -> str:
        return f"{len(set(_parts(text, '******') or ()))} different answers between dividers"

    def is_clear(self, text: str) -> bool:
        return "*******" not in text and all(len(tokens(part)) > 2 for part in _parts(text, "******") or ())

    def limits(self) -> dict[str, Span]:
        return {"divided paragraphs": (0, 0)}  # Six asterisks are two dividers with nothing between them.


class ConstrainedResponse(Kind):
    id = "detectable_format:constrained_response"
    weight, tasks = 0.2, frozenset({Task.FACT, Task.OPEN})
    dimension, languages, ifeval = "template", ("en",), True
    topics = (*_WHOLE, "case", "person", "language")
    wordings = {
        "en": (
            'Your reply must include one of: "My answer is yes." "My answer is no." "My answer is maybe."',
            'State your verdict with the exact words "My answer is yes.", "My answer is no." or "My answer is maybe."',
            'Choose one phrase and use it as written: "My answer is yes." / "My answer is no." / "My answer is maybe."',
        ),
        "zh": (
            "回答须包含以下之一：“My answer is yes.”“My answer is no.”“My answer is maybe.”",
            "请原样使用“My answer is yes.”“My answer is no.”或“My answer is maybe.”来表态。",
            "从“My answer is yes.”“My answer is no.”“My answer is maybe.”中选一句照写。",
        ),
    }

    def check(self, text: str) -> bool:
        return any(verdict in text for verdict in _VERDICTS)

    def why(self, text: str) -> str:
        return next((f"has {excerpt(verdict)}" for verdict in _VERDICTS if verdict in text), "has none of the three")

    def is_clear(self, text: str) -> bool:
        return text.lower().count("my answer is") == self.check(text)

    def limits(self) -> dict[str, Span]:
        return {"capital letters": SOME, "small letters": SOME}

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        if re.match(r"(?:Is|Are|Was|Were|Do|Does|Did|Should|Will|Has|Have) (?!.*\bor\b)", hints.prompt):
            yield cls()
