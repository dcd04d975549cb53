"""How long the response is."""

import re
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

from pydantic import Field

from pairsmith.constraints.kind import Hints, Kind, Span
from pairsmith.constraints.phrases import has_sign_off, opens_with_courtesy
from pairsmith.constraints.protected import is_plain_prose
from pairsmith.constraints.shapes import Bounded
from pairsmith.constraints.tasks import OF_ANY_LENGTH, PROSE, WITH_REMARKS, WRITING, Request, Task
from pairsmith.constraints.text import HAN, cached, language_of, lines, paragraphs, sentences, tokens, word_counts
from pairsmith.schemas.base import Language

_ROUND = (20, 30, 40, 50, 60, 80, 100, 120, 150, 200, 250, 300, 350, 400, 500, 600, 800, 1000)
_FEW = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30)
_STOP = re.compile(r"""[.!?]["')\]]*+(?:\s+|$)|[^.!?\s]\s*+\Z""")
_ABBREVIATION = re.compile(
    r"\b(?:Mrs?|Ms|Dr|Prof|St|Jr|Sr|Inc|Corp|Co|Ltd|vs|[ap]\.m|U\.[SK]|[A-Z](?=\. [A-Z]))\.(?= )"
    r"|\b(?:approx|est|ca|cf|fig|vol|no|pp?|e\.g|i\.e|etc|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\.(?= [a-z\d])"
)
_DOUBTFUL_STOP = re.compile(r"(?<=[A-Za-z])\.(?= [a-z\d])")  # After an abbreviation that no list has, perhaps.


@cached
def _full_stops(text: str) -> int:
    """IFEval ends a sentence at a stop and a space, never at a line break alone."""
    return len(_STOP.findall(_ABBREVIATION.sub("x", text)))


class Words(Bounded):
    id = "length_constraints:number_words"
    weight, tasks = 2.5, OF_ANY_LENGTH
    dimension, topics, languages, ifeval = "numerical", ("length",), ("en",), True
    quantity, steps, typical = "words", _ROUND, (50, 60, 80, 100, 150, 200)
    wordings = {
        "en": (
            "Answer in {relation} {number} words.",
            "Your response should be {relation} {number} words long.",
            "Use {relation} {number} words in total.",
            "I need {relation} {number} words from you.",
        ),
        "zh": (
            "回答应{relation}{number}个单词。",
            "全文的单词数要{relation}{number}个。",
            "请用{relation}{number}个单词作答。",
        ),
    }
    number: int = Field(alias="num_words")

    def count(self, text: str) -> int:
        return word_counts(text)[0]

    def other_counts(self, text: str) -> Iterable[int]:
        return word_counts(text)[1:]


class WordRange(Kind):
    id = "length:word_range"
    weight, tasks = 1.2, PROSE
    dimension, topics, languages = "numerical", ("length",), ("en",)
    wordings = {
        "en": (
            "Write between {fewest} and {most} words.",
            "Keep the answer to {fewest}-{most} words.",
            "The response must be from {fewest} to {most} words long.",
            "Give me no fewer than {fewest} words and no more than {most}.",
        ),
        "zh": (
            "回答控制在{fewest}到{most}个单词之间。",
            "请写{fewest}至{most}个单词。",
            "单词数不低于{fewest}，不高于{most}。",
        ),
    }
    fewest: int
    most: int

    def check(self, text: str) -> bool:
        return self.fewest <= word_counts(text)[0] <= self.most

    def why(self, text: str) -> str:
        return f"{word_counts(text)[0]} words"

    def is_clear(self, text: str) -> bool:
        return (self.fewest <= word_counts(text)[1] <= self.most) == self.check(text)

    def limits(self) -> dict[str, Span]:
        return {"words": (self.fewest, self.most)}

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        ranges = ((10, 30), (20, 50), (30, 80), (50, 100), (80, 150), (100, 200), (150, 250), (200, 300), (250, 400))
        for fewest, most in hints.shuffled((*ranges, (300, 500), (400, 700)) if hints.responses else ranges[1:6]):
            yield cls(fewest=fewest, most=most)


class Sentences(Bounded):
    id = "length_constraints:number_sentences"
    weight, tasks = 1.5, OF_ANY_LENGTH
    dimension, topics, ifeval = "numerical", ("length",), True
    languages: ClassVar[tuple[Language, ...]] = ("en",)
    quantity, steps, typical = "sentences", _FEW, (3, 4, 5, 6, 8)
    wordings = {
        "en": (
            "Write {relation} {number} sentences.",
            "Your answer should have {relation} {number} sentences.",
            "Respond in {relation} {number} sentences.",
            "Make it {relation} {number} sentences altogether.",
        ),
        "zh": (
            "回答应{relation}{number}句。",
            "全文的句子要{relation}{number}个。",
            "请用{relation}{number}句话作答。",
        ),
    }
    number: int = Field(alias="num_sentences")

    def count(self, text: str) -> int:
        return _full_stops(text)

    def other_counts(self, text: str) -> Iterable[int]:
        count = len(sentences(text))
        return count, count - (0 if text.islower() else len(_DOUBTFUL_STOP.findall(_ABBREVIATION.sub("x", text))))

    def fits(self, request: Request) -> bool:
        return self.number <= 12 and super().fits(request)  # Beyond that, people count words.

    def is_clear(self, text: str) -> bool:
        return "```" not in text and super().is_clear(text)


class ChineseSentences(Sentences):
    id = "zh:sentences"
    languages, ifeval, quantity = ("zh",), False, "Chinese sentences"

    def count(self, text: str) -> int:
        return len(sentences(text))

    def other_counts(self, text: str) -> Iterable[int]:
        return (max(1, len(re.findall("[。！？!?]+", text))),)


class ChineseCharacters(Bounded):
    id = "zh:characters"
    weight, tasks = 2.5, OF_ANY_LENGTH
    dimension, topics, languages = "numerical", ("length",), ("zh",)
    quantity, steps, typical = "characters", _ROUND, (80, 100, 150, 200, 300)
    wordings = {
        "en": (
            "Write {relation} {number} Chinese characters.",
            "Your answer should have {relation} {number} Chinese characters.",
            "Make it {relation} {number} Chinese characters long.",
        ),
        "zh": (
            "回答应{relation}{number}字。",
            "全文字数要{relation}{number}字。",
            "请用{relation}{number}个字作答。",
            "篇幅需{relation}{number}字。",
        ),
    }

    def count(self, text: str) -> int:
        return len(HAN.findall(text))

    def other_counts(self, text: str) -> Iterable[int]:
        return (len("".join(text.split())),)  # Word processors count punctuation and letters too.


class Paragraphs(Bounded):
    id = "length:paragraphs"
    tasks = WRITING
    dimension, topics = "numerical", ("length", "layout")
    quantity, steps, typical = "paragraphs", (2, 3, 4, 5, 6, 8), (2, 3, 4)
    wordings = {
        "en": (
            "Write {relation} {number} paragraphs, with a blank line between them.",
            "Use {relation} {number} paragraphs, separated by blank lines.",
            "Your answer should have {relation} {number} paragraphs.",
            "Lay it out in {relation} {number} paragraphs.",
        ),
        "zh": (
            "回答应{relation}{number}段，段与段之间空一行。",
            "用空行分段，段落数要{relation}{number}段。",
            "全文{relation}{number}个自然段。",
        ),
    }

    def count(self, text: str) -> int:
        return len(paragraphs(text))

    def other_counts(self, text: str) -> Iterable[int]:
        # Each line may be taken for a paragraph; a heading, a list item or a short line may not.
        prose = [part for part in paragraphs(text) if len(part) > 40 and not re.match(r"\s*([-*#`|]|\d+[.、)])", part)]
        return len(lines(text)), len(prose)

    def edit(self, text: str) -> str | None:
        """Short prose is joined. Where to part a text takes a reader, so that is left to the model."""
        return _joined(text) if self.relation == "less than" else None


def _joined(text: str) -> str | None:
    is_letter = opens_with_courtesy(text) or has_sign_off(text)
    if not is_plain_prose(text) or len(tokens(text)) > 160 or is_letter or '"' in text:
        return None
    return ("" if language_of(text) == "zh" else " ").join(part.strip() for part in paragraphs(text))


class OneParagraph(Kind):
    id = "length:one_paragraph"
    tasks = frozenset({Task.OPEN, Task.READING, Task.FACT})
    spare_tasks = frozenset({Task.MATHS, Task.LABEL})
    dimension, topics = "numerical", ("length", "layout")
    wordings = {
        "en": (
            "Answer in a single paragraph.",
            "Keep it to one paragraph.",
            "Write just one paragraph, with no line breaks.",
            "One paragraph is all I want.",
        ),
        "zh": ("请只用一段话回答。", "回答写成一个自然段，不要换行。", "全文只写一段。"),
    }

    def check(self, text: str) -> bool:
        return len(lines(text)) == 1

    def why(self, text: str) -> str:
        return "one paragraph" if self.check(text) else f"{len(lines(text))} paragraphs or separate lines"

    def is_clear(self, text: str) -> bool:
        return self.check(text) or len(paragraphs(text)) != 1  # One block of several lines may be taken for either.

    def edit(self, text: str) -> str | None:
        return _joined(text)

    def limits(self) -> dict[str, Span]:
        return {"paragraphs": (0, 1), "lines": (0, 1), "bullets": (0, 1), "numbered items": (0, 1), "tables": (0, 0)}

    def fits(self, request: Request) -> bool:
        return True


class Characters(Kind):
    id = "length:characters"
    weight, tasks = 0.3, OF_ANY_LENGTH
    dimension, topics, languages = "numerical", ("length",), ("en",)
    wordings = {
        "en": (
            "Keep it within {most} characters.",
            "Your reply must fit in {most} characters, spaces included.",
            "I have room for only {most} characters.",
        ),
        "zh": ("回答不得超过{most}个字符。", "连空格在内，请控制在{most}个字符以内。", "最多只能写{most}个字符。"),
    }
    most: int

    def check(self, text: str) -> bool:
        return len(text.strip()) <= self.most

    def why(self, text: str) -> str:
        return f"{len(text.strip())} characters"

    def is_clear(self, text: str) -> bool:
        return (len("".join(text.split())) <= self.most) == self.check(text)

    def limits(self) -> dict[str, Span]:
        return {"all characters": (0, self.most)}

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        usual = (280, 300, 500, 1000)
        return (cls(most=most) for most in ((160, *usual, 1500, 2000) if hints.responses else hints.shuffled(usual)))


class Lines(Bounded):
    id = "length:lines"
    weight, tasks = 0.02, WRITING
    dimension, topics = "numerical", ("length", "layout")
    quantity, steps, typical = "lines", _FEW[1:], (3, 4, 5, 8)
    wordings = {
        "en": (
            "Put the answer on {relation} {number} separate lines, not counting blank ones.",
            "Use {relation} {number} non-empty lines.",
            "Leaving blank lines aside, the reply should take {relation} {number} lines.",
        ),
        "zh": (
            "回答应{relation}{number}行（不计空行）。",
            "不算空行，行数要{relation}{number}行。",
            "全文的非空行需{relation}{number}行。",
        ),
    }

    def count(self, text: str) -> int:
        return len(lines(text))


class SentenceLength(Kind):
    id = "length:sentence_words"
    weight, tasks, spare_tasks = 0.4, PROSE, WITH_REMARKS
    dimension, topics, languages = "grammar", ("sentence length",), ("en",)
    wordings = {
        "en": (
            "Keep every sentence to {most} words or fewer.",
            "No sentence may be longer than {most} words.",
            "Use sentences of at most {most} words each.",
            "Do not let any sentence run past {most} words.",
        ),
        "zh": ("每句话不超过{most}个单词。", "任何一句都不要多于{most}个单词。", "单句的长度以{most}个单词为限。"),
    }
    most: int

    def check(self, text: str) -> bool:
        return all(len(sentence.split()) <= self.most for sentence in sentences(text))

    def why(self, text: str) -> str:
        return (
            f"its longest sentence has {max((len(sentence.split()) for sentence in sentences(text)), default=0)} words"
        )

    def is_clear(self, text: str) -> bool:
        strict = all(len(re.findall(r"\w+", sentence)) <= self.most for sentence in sentences(text))
        return "```" not in text and strict == self.check(text)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return (cls(most=most) for most in hints.shuffled((15, 20, 25, 30)))
