"""Habits of assistants that people ask them to drop. These suit nearly any task, code and translation included."""

import re

from pairsmith.constraints.kind import Kind
from pairsmith.constraints.phrases import (
    OFFER,
    has_sign_off,
    opens_with_courtesy,
    opens_with_pleasantry,
    tail,
    without_offer,
    without_pleasantries,
)
from pairsmith.constraints.shapes import Forbids
from pairsmith.constraints.tasks import ANY_TASK, PROSE, WITH_REMARKS, Task
from pairsmith.constraints.text import detect_language, excerpt, outside_code, paragraphs, sentences

_NOT_IN_CHARACTER = ANY_TASK - {Task.PIECE}  # A letter greets and signs off, and a story's people apologise.


def _patterns_cover(text: str) -> bool:
    """The patterns are English and Chinese. A text too short to tell its language by must be ASCII."""
    return text.isascii() if len(text) < 80 else detect_language(text) in ("en", "zh", None)


class _Habit(Forbids):
    prohibits = False

    def is_clear(self, text: str) -> bool:
        is_quoted = (match := self.found(text)) and len(re.findall('["“”]', match.string[: match.start()])) % 2
        return not is_quoted and super().is_clear(text) and (bool(match) or _patterns_cover(text))

    def clashes(self, other: Kind) -> bool:
        return any(map(self.found, other.literals()))


class NoPleasantries(Kind):
    id = "style:no_pleasantries"
    weight, tasks = 0.8, _NOT_IN_CHARACTER
    dimension, topics = "tone", ("preamble",)
    wordings = {
        "en": (
            "Skip the greeting and pleasantries, and get straight to it.",
            'Do not open with a greeting or with filler such as "Sure!" or "Great question".',
            "No pleasantries at the start, please.",
            "Begin with the substance, not with a courtesy.",
        ),
        "zh": ("不要寒暄，直接进入正题。", "开头不要有问候或“好的”“当然”之类的客套话。", "请省去开场的客套。"),
    }

    def check(self, text: str) -> bool:
        return not opens_with_pleasantry(text)

    def why(self, text: str) -> str:
        return f"starts with {excerpt(text.lstrip())}"

    def is_clear(self, text: str) -> bool:
        if opens_with_pleasantry(text):  # By itself, "Hello" or "Of course" may be the answer.
            return len(sentences(text[:400])) > 1 or "\n" in text.strip()
        return not opens_with_courtesy(text) and _patterns_cover(text)

    def edit(self, text: str) -> str | None:
        return without_pleasantries(text)

    def clashes(self, other: Kind) -> bool:
        return bool(other.opening())


class NoClosingOffer(_Habit):
    id = "style:no_closing_offer"
    weight, tasks = 0.5, _NOT_IN_CHARACTER
    dimension, topics = "tone", ("sign-off",)
    pattern = OFFER
    wordings = {
        "en": (
            "Do not end with an offer of more help.",
            'Leave out closing offers such as "let me know if you need anything else".',
            "Stop when you have answered, without offering further help.",
        ),
        "zh": (
            "结尾不要表示愿意继续提供帮助。",
            "不要以“如有问题请告诉我”之类的话收尾。",
            "答完即止，不必再问我是否需要帮助。",
        ),
    }

    def found(self, text: str) -> re.Match[str] | None:
        return super().found(tail(text))

    def is_clear(self, text: str) -> bool:
        if not self.check(text) and not self.found(" ".join(sentences(paragraphs(tail(text))[-1])[-2:])):
            return False  # The offer is near the end, but the answer goes on after it.
        return super().is_clear(text) and has_sign_off(text) != self.check(text)

    def edit(self, text: str) -> str | None:
        return without_offer(text)

    def clashes(self, other: Kind) -> bool:
        return "end" in other.topics


class NoApology(_Habit):
    id = "style:no_apology"
    weight, tasks = 0.12, _NOT_IN_CHARACTER
    dimension, topics = "tone", ("apology",)
    pattern = re.compile(r"(?i)\bi apologi[sz]e\b|\bmy apologies\b|\bi(?:['’]m| am) sorry(?=,| but| for)|抱歉|对不起")
    lookalike = re.compile(r"(?i)apolog|sorry|pardon|forgive me|excuse me|抱歉|对不起|不好意思|道歉")
    wordings = {
        "en": ("Do not apologise.", "No apologies, please.", "Leave out any apology."),
        "zh": ("不要道歉。", "回答中不得出现道歉的话。", "请省去一切致歉之辞。"),
    }


class NoSelfDescription(_Habit):
    id = "style:no_ai_disclaimer"
    weight, tasks = 0.2, ANY_TASK
    dimension, topics = "exclusion", ("self",)
    pattern = re.compile(
        r"(?i)\b(?:as|i['’]m|i am)(?: just| only)? an? (?:(?:ai"
        r"|artificial intelligence)(?: language)?(?: model| assistant)?"
        r"|(?:large )?language model)(?=[,.]| and| i\b)|(?:作为|我是)一?[个名]?(?:AI|人工智能|大?型?语言模型)"
    )
    lookalike = re.compile(
        r"\bAI\b|(?i:artificial intelligence|language model|assistant|chatbot)|人工智能|语言模型|助手|AI"
    )
    wordings = {
        "en": (
            "Do not mention that you are an AI.",
            'Leave out disclaimers such as "as an AI language model".',
            "There is no need to remind me that you are an AI, so do not.",
        ),
        "zh": ("不要提到你是人工智能。", "不要写“作为AI语言模型”之类的声明。", "请勿说明自己是AI。"),
    }


class NoContractions(_Habit):
    id = "style:no_contractions"
    weight, tasks, spare_tasks = 0.3, PROSE, WITH_REMARKS
    dimension, topics, languages = "grammar", ("tone",), ("en",)
    pattern = re.compile(
        r"(?i)\b(?:[a-z]{2,6}n['’]t|(?:i|you|we|they|he|she|it|that|there|here|what|who|let)['’](?:s|m|re|ve|ll|d))\b"
    )
    lookalike = re.compile(
        r"(?i)[a-z]['’](?:t|m|re|ve|ll|d|s (?:an?|the|not|been|\w{1,20}ing))\b|" + pattern.pattern[4:]
    )
    wordings = {
        "en": (
            "Do not use contractions.",
            'Write words out in full, with no contractions such as "don\'t".',
            "Keep it formal: avoid all contractions.",
        ),
        "zh": ("不要使用英文缩略形式。", "英文单词要写全，不得出现don't这类缩写。", "请避免一切英文缩约词。"),
    }

    def found(self, text: str) -> re.Match[str] | None:
        return super().found(outside_code(text))


class NoEmoji(Forbids):
    id = "style:no_emoji"
    weight = 0.15
    dimension, topics, quantities = "text_pattern", ("emoji",), ("emoji",)
    pattern = re.compile("[\U0001f300-\U0001f3fa\U0001f400-\U0001faff]")
    lookalike = re.compile("[\u2600-\u27bf\u2b50\U0001f1e6-\U0001faff]|[:;]-?[)D](?!\\w)")
    wordings = {
        "en": ("Do not use emoji.", "No emoji, please.", "Leave out all emoji."),
        "zh": ("不要使用表情符号。", "回答中不得出现emoji。", "请省去所有表情符号。"),
    }
