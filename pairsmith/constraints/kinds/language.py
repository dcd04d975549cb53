"""The response's language, letter case and grammatical person."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

from pydantic import Field

from pairsmith.constraints.kind import NONE, SOME, Hints, Kind, Span
from pairsmith.constraints.shapes import Bounded, Forbids, Relation, Requires
from pairsmith.constraints.tasks import EXPLAINING, PROSE, WITH_REMARKS, Task
from pairsmith.constraints.text import COMMON, detect_language, plain_language, tokens
from pairsmith.schemas.base import Language

_NAMES = {
    code: (english, chinese)
    for code, english, chinese in map(
        str.split,
        """en English 英语, zh Chinese 中文, fr French 法语, es Spanish 西班牙语, de German 德语, it Italian 意大利语,
        pt Portuguese 葡萄牙语, ru Russian 俄语, ja Japanese 日语, ko Korean 韩语, ar Arabic 阿拉伯语, hi Hindi 印地语,
        bn Bengali 孟加拉语, bg Bulgarian 保加利亚语, fa Persian 波斯语, fi Finnish 芬兰语, gu Gujarati 古吉拉特语,
        he Hebrew 希伯来语, kn Kannada 卡纳达语, ml Malayalam 马拉雅拉姆语, mr Marathi 马拉地语, ne Nepali 尼泊尔语,
        pa Punjabi 旁遮普语, pl Polish 波兰语, sw Swahili 斯瓦希里语, ta Tamil 泰米尔语, te Telugu 泰卢固语,
        th Thai 泰语, uk Ukrainian 乌克兰语, ur Urdu 乌尔都语, vi Vietnamese 越南语""".split(","),  # noqa: SIM905
    )
}
_CODE = re.compile(r"```|[{};][^\S\n]*\n|https?://")
_NUMBERED = ("type", "phase", "stage", "class", "part", "chapter", "act", "volume", "level", "grade", "group")


def _is_in(code: str, text: str) -> bool:
    """As in IFEval, a text in which no language can be found passes."""
    return detect_language(text) in (code, None)


def _ends(text: str) -> tuple[str, str]:
    return text, text[len(text) // 2 :][-400:]


def _only(code: str) -> dict[str, Span]:
    return {f"language {name}": SOME if name == code else NONE for name in (*_NAMES, code)}


class ResponseLanguage(Kind):
    id = "language:response_language"
    weight, tasks = 0.15, EXPLAINING | {Task.READING, Task.FACT}
    dimension, topics, ifeval = "multilingual", ("language",), True
    wordings = {
        "en": (
            "Answer in {language}.",
            "Write your response in {language}.",
            "Please reply in {language}.",
            "I need this in {language}.",
        ),
        "zh": ("请用{language}回答。", "回答必须使用{language}。", "以{language}作答。"),
    }
    language: str = Field(pattern="^[a-z]{2,3}$")

    def check(self, text: str) -> bool:
        return _is_in(self.language, text)

    def why(self, text: str) -> str:
        code = detect_language(text)
        return f"is in {_NAMES.get(code, (code,))[0]}" if code else "is in no language"

    def clashes(self, other: Kind) -> bool:
        """Words to use or avoid are in the prompt's language, and some checks are for English alone."""
        is_about_words = bool(other.literals()) or not {"forbidden words", "person"}.isdisjoint(other.topics)
        is_unspaced = self.language == "zh" and "zh" not in other.languages
        return self.language != "en" and (is_about_words or is_unspaced or other.id.startswith("style:"))

    def is_clear(self, text: str) -> bool:
        is_prose = len(tokens(text[:400])) >= 12 and not _CODE.search(text)
        return is_prose and len({detect_language(part) for part in _ends(text)}) == 1

    def slots(self, language: Language) -> dict[str, object]:
        return {"language": _NAMES.get(self.language, (self.language,) * 2)[language == "zh"]}

    def limits(self) -> dict[str, Span]:
        return _only(self.language)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        if not all(plain_language(part) for text in hints.responses for part in _ends(text)):
            return iter(())
        # Few ask for the language that they are writing in, unless a response is in another.
        own = [hints.language] if hints.breaks else []
        others = [code for code in list(_NAMES)[:5] if code != hints.language]
        return (cls(language=code) for code in [*hints.shuffled(others), *own])


class _OneCase(Kind):
    dimension, topics, languages, ifeval = "text_pattern", ("case", "language"), ("en",), True
    tasks = PROSE
    is_cased: ClassVar[Any]  # Methods of `str`.
    recased: ClassVar[Any]

    def check(self, text: str) -> bool:
        return type(self).is_cased(text) and _is_in("en", text)

    def is_clear(self, text: str) -> bool:
        return self.check(text) == type(self).is_cased(text)

    def why(self, text: str) -> str:
        wrong = sum(char != type(self).recased(char) for char in text)
        return f"{wrong} letters in the other case" if wrong or self.check(text) else "is not English"

    def edit(self, text: str) -> str | None:
        return None if _CODE.search(text) or "`" in text else type(self).recased(text)

    def clashes(self, other: Kind) -> bool:
        """A phrase that is given in one case cannot be written as it stands in the other."""
        marker = getattr(other, "postscript_marker", "")
        return any(type(self).recased(phrase) != phrase for phrase in (*other.literals(), marker))

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        if all(plain_language(text) for text in hints.responses if cls.is_cased(text)):
            yield cls()


class Lowercase(_OneCase):
    id = "change_case:english_lowercase"
    weight = 0.06
    is_cased, recased = str.islower, str.lower
    wordings = {
        "en": (
            "Write in English, in lowercase letters only.",
            "Answer in English with no capital letters at all.",
            "Your whole response must be in lowercase English.",
            "Reply in English and keep every letter small, never a capital.",
        ),
        "zh": ("请用英文回答，并且全部小写。", "用英文作答，不得出现大写字母。", "回答须是全小写的英文。"),
    }

    def limits(self) -> dict[str, Span]:
        return {"capital letters": NONE, "capital words": NONE, "small letters": SOME} | _only("en")


class Uppercase(_OneCase):
    id = "change_case:english_capital"
    weight = 0.015
    is_cased, recased = str.isupper, str.upper
    wordings = {
        "en": (
            "Write in English, in capital letters only.",
            "Answer in English with no lowercase letters at all.",
            "Your whole response must be in uppercase English.",
            "Reply in English and put everything in all caps.",
        ),
        "zh": ("请用英文回答，并且全部大写。", "用英文作答，不得出现小写字母。", "回答须是全大写的英文。"),
    }

    def limits(self) -> dict[str, Span]:
        return {"capital letters": SOME, "capital words": SOME, "small letters": NONE} | _only("en")


class CapitalWords(Bounded):
    id = "change_case:capital_word_frequency"
    weight, tasks = 0.005, PROSE
    dimension, topics, languages, ifeval = "text_pattern", ("case",), ("en",), True
    quantity, steps, typical = "capital words", (1, 2, 3, 4, 5, 8, 10), (2, 3, 5)
    wordings = {
        "en": (
            "Write {relation} {number} word{s} entirely in capital letters.",
            "Your answer should have {relation} {number} all-caps word{s}.",
            "Put {relation} {number} word{s} in full uppercase.",
        ),
        "zh": (
            "全大写的单词应{relation}{number}个。",
            "请使用{relation}{number}个全部大写的单词。",
            "回答里整词大写的次数要{relation}{number}次。",
        ),
    }
    number: int = Field(alias="capital_frequency")
    relation: Relation = Field(alias="capital_relation")

    def count(self, text: str) -> int:
        # IFEval's tokeniser keeps "U.S." and "X-RAY" whole, and parts "I'm" at the apostrophe.
        shouted = " ".join(word for word in text.split() if not word.islower())
        return sum(map(str.isupper, re.findall(r"\w+(?:[-./]\w+)*", shouted)))

    def other_counts(self, text: str) -> Iterable[int]:
        return (len(re.findall(r"(?<![\w'-])[A-Z]{2,}(?![\w-])", text)),)  # Few would count "I" or "A".


class NoFirstPerson(Forbids):
    id = "style:no_first_person"
    weight, tasks, spare_tasks = 0.5, EXPLAINING | {Task.READING}, WITH_REMARKS
    dimension, topics = "grammar", ("person",)
    pattern = re.compile(r"\b(?:I(?=['’]| [a-z])|[Mm]e|[Mm]y(?:self)?|[Ww]e|[Oo]urs?|us)\b|(?<![自忘])我")
    lookalike = re.compile(r"(?i)\b(?:i|me|my|myself|mine|we|ours?|ourselves|us|let['’]s)\b|[我咱]|本人")
    wordings = {
        "en": (
            "Do not use first-person pronouns such as I, me or we.",
            "Avoid the first person: no I, my, we or our.",
            "Write without any first-person pronoun.",
        ),
        "zh": ("不要使用“我”“我们”这类第一人称代词。", "回答中不得出现第一人称代词。", "全文请避免用“我”或“我们”。"),
    }

    def found(self, text: str) -> re.Match[str] | None:
        return next((match for match in self.pattern.finditer(text) if not _is_numeral(match)), None)


def _is_numeral(match: re.Match[str]) -> bool:
    """Whether it is the "I" of "World War I", "Elizabeth I" or "type I"."""
    before = (
        re.search(r"(\w+) \Z", match.string[max(0, match.start() - 20) : match.start()]) if match[0] == "I" else None
    )
    if not before or match.string[match.end()] != " ":
        return False
    word = before[1].lower()
    return word in _NUMBERED or (before[1].istitle() and word not in COMMON and not word.endswith(("ly", "day")))


class SecondPerson(Requires):
    id = "style:second_person"
    weight, tasks = 0.4, EXPLAINING
    cue = re.compile(r"(?i)\b(?:i|my|how to|advice|tips?|should|suggest|recommend|ways?)\b|我|怎[么样]|如何|建议")
    dimension, topics = "linguistic", ("person",)
    pattern = re.compile(r"(?i)\byou(?:rs?|rself|rselves)?\b|(?<!迷)[你您]")
    wordings = {
        "en": (
            'Address the reader as "you" or "your" at least once.',
            'Use a second-person word such as "you" somewhere in the answer.',
            'Speak to me directly, with "you" or "your".',
        ),
        "zh": (
            "至少用一次“你”或“您”来称呼读者。",
            "回答中要出现第二人称“你”或“您”。",
            "请用“你”或“您”直接对读者说话。",
        ),
    }
