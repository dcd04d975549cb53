"""How the response opens and closes."""

import re
from collections.abc import Iterator, Mapping
from typing import Self

from pydantic import Field

from pairsmith.constraints.kind import SOME, Hints, Kind, Span
from pairsmith.constraints.phrases import has_sign_off, opens_with_courtesy
from pairsmith.constraints.protected import is_plain_prose
from pairsmith.constraints.tasks import EXPLAINING, PROSE, WRITING, Task
from pairsmith.constraints.text import HAN, excerpt, lines, outside_code, straight, tokens

_OPENINGS = {
    "en": ("Here is my answer:", "Good question.", "Happy to help."),
    "zh": ("我的回答如下：", "好问题。", "很高兴为你解答。"),
}
_ENDINGS = {
    "en": (
        "I hope this helps.",
        "Let me know if you need more.",
        "Feel free to ask for details.",
        "Thanks for asking.",
    ),
    "zh": ("希望对你有帮助。", "如有疑问请告诉我。", "以上就是全部内容。", "感谢你的提问。"),
}
_SUMS_UP = re.compile(r"(?i)short|brief|summary|tl;?dr|nutshell|简")
_HEADING_LINE = re.compile(r"#{1,3} +([^#*`<>]{3,70})|\*\*([^*`<>]{3,70}[^*`<>:：.])\*\*|Title: +([^*`<>]{3,70})")


def _titles(text: str) -> Iterator[str]:
    """What IFEval takes for a title: from a line's first << to its last >>."""
    for line in text.split("\n"):
        start, end = line.find("<<"), line.rfind(">>")
        if 0 <= start < end - 2:
            yield line[start : end + 2].lstrip("<").rstrip(">").strip()


def _start_of(text: str) -> str:
    return f"starts with {excerpt(text.lstrip())}"


def _end_of(text: str) -> str:
    last = " ".join(text.rstrip()[-40:].split())
    return f'ends with "{last}"'


class StartPhrase(Kind):
    id = "startend:start_phrase"
    weight, tasks = 0.1, EXPLAINING | {Task.READING}
    dimension, topics = "template", ("start",)
    wordings = {
        "en": (
            'Start your answer with "{phrase}"',
            'Begin with exactly this: "{phrase}"',
            'Your response must open with "{phrase}"',
            'Put "{phrase}" at the very beginning.',
        ),
        "zh": ("请以“{phrase}”开头。", "回答的开头必须是“{phrase}”。", "把“{phrase}”放在最前面。"),
    }
    phrase: str = Field(min_length=1)

    def check(self, text: str) -> bool:
        return straight(text.lstrip().lower()).startswith(straight(self.opening()))

    def why(self, text: str) -> str:
        return _start_of(text)

    def is_clear(self, text: str) -> bool:
        wanted = tokens(self.phrase)
        return (tokens(text)[: len(wanted)] == wanted) == self.check(text)

    def edit(self, text: str) -> str | None:
        is_unfinished = self.phrase[-1] not in ".!?:。！？："  # It cannot be put before a finished sentence.
        is_no_summary = _SUMS_UP.search(self.phrase) and len(tokens(text)) > 40
        if is_unfinished or is_no_summary or opens_with_courtesy(text) or not text[:1].isalpha():
            return None
        if self.phrase.endswith((":", "：")) and text.partition("\n")[0].rstrip().endswith((":", "：")):
            return None
        gap = "\n\n" if not is_plain_prose(text.partition("\n")[0]) else "" if HAN.match(self.phrase) else " "
        return self.phrase + gap + text

    def opening(self) -> str:
        return self.phrase.lower()

    def literals(self) -> tuple[str, ...]:
        return (self.phrase,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return (cls(phrase=phrase) for phrase in _stock(_OPENINGS, hints))


def _stock(phrases: Mapping[str, tuple[str, ...]], hints: Hints) -> list[str]:
    """Those that speak of a question are for prompts that ask one."""
    is_question = not hints.prompt or "?" in hints.prompt or "？" in hints.prompt
    fitting = [
        phrase
        for phrase in phrases[hints.language]
        if is_question or not re.search("question|asking|问题|提问", phrase)
    ]
    return hints.shuffled(fitting)


class EndPhrase(Kind):
    id = "startend:end_checker"
    weight, tasks = 0.25, EXPLAINING
    dimension, topics, ifeval = "template", ("end",), True
    wordings = {
        "en": (
            'End your answer with "{end_phrase}"',
            'Finish with exactly these words, and nothing after them: "{end_phrase}"',
            'Your response must close with "{end_phrase}"',
            'Put "{end_phrase}" at the very end.',
        ),
        "zh": (
            "请以“{end_phrase}”结尾。",
            "回答的最后必须是“{end_phrase}”，其后不再有别的内容。",
            "把“{end_phrase}”放在最末尾。",
        ),
    }
    end_phrase: str = Field(min_length=1)

    def check(self, text: str) -> bool:
        return text.strip().strip('"').lower().endswith(self.ending())

    def why(self, text: str) -> str:
        return _end_of(text)

    def is_clear(self, text: str) -> bool:
        wanted = tokens(self.end_phrase)
        stray_quote = text.rstrip().endswith('"') and not text.lstrip().startswith('"')
        return not stray_quote if self.check(text) else tokens(text)[-len(wanted) :] != wanted

    def edit(self, text: str) -> str | None:
        is_finished = text.endswith((".", "!", "。", "！")) and text.count("```") % 2 == 0
        if not is_finished or has_sign_off(text) or self.ending() in text.lower():
            return None
        return f"{text}\n\n{self.end_phrase}"

    def ending(self) -> str:
        return self.end_phrase.strip().lower()

    def literals(self) -> tuple[str, ...]:
        return (self.end_phrase,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return (cls(end_phrase=phrase) for phrase in _stock(_ENDINGS, hints))


class EndQuestion(Kind):
    id = "startend:end_question"
    weight, tasks = 0.3, EXPLAINING
    cue = re.compile(r"(?i)\b(?:why|how|explain|ideas|advice|suggest|discuss|think|should)\b|为什么|如何|怎|建议")
    dimension, topics = "linguistic", ("end", "marks")
    wordings = {
        "en": (
            "End your answer with a question.",
            "The last sentence must be a question.",
            "Close by asking something.",
        ),
        "zh": ("请以一个问句结尾。", "最后一句必须是问句。", "结束时提一个问题。"),
    }

    def check(self, text: str) -> bool:
        return text.rstrip().endswith(("?", "？"))

    def why(self, text: str) -> str:
        return _end_of(text)

    def is_clear(self, text: str) -> bool:
        return bool(re.search(r"[?？]\W*$|[吗呢]\W*$", text[-40:])) == self.check(text)

    def limits(self) -> dict[str, Span]:
        return {"question mark": SOME}


class Quotation(Kind):
    id = "startend:quotation"
    weight, tasks = 0.02, PROSE
    dimension, topics, languages, ifeval = "template", ("start", "end"), ("en",), True
    wordings = {
        "en": (
            "Wrap your whole answer in double quotation marks.",
            'Put the entire response between a pair of double quotes (").',
            "The reply must open and close with a double quotation mark.",
        ),
        "zh": (
            "请用英文双引号把整个回答括起来。",
            '整个回答要放在一对半角双引号（"）之间。',
            "回答须以半角双引号开始和结束。",
        ),
    }

    def check(self, text: str) -> bool:
        text = text.strip()
        return len(text) > 1 and text[0] == text[-1] == '"'

    def is_clear(self, text: str) -> bool:
        return not text.lstrip().startswith("“") and (not self.check(text) or text.count('"') == 2)

    def why(self, text: str) -> str:
        return "is in quotation marks" if self.check(text) else "is not in quotation marks"

    def edit(self, text: str) -> str | None:
        return f'"{text}"' if is_plain_prose(text) and not re.search('["“”]', text) else None

    def opening(self) -> str:
        return '"'


class Title(Kind):
    id = "detectable_format:title"
    weight, tasks = 0.1, WRITING
    dimension, topics, ifeval = "hierarchy", ("title", "start"), True
    wordings = {
        "en": (
            "Give your answer a title inside double angle brackets.",
            "Include a title, written between << and >>.",
            "Add a title and mark it with double angle brackets (<< >>).",
        ),
        "zh": (
            "请给回答加一个标题，放在<<和>>之间。",
            "回答要有标题，并用双尖括号（<< >>）括起来。",
            "写一个形如<<标题>>的标题。",
        ),
    }

    def check(self, text: str) -> bool:
        return any(_titles(text))

    def why(self, text: str) -> str:
        title = next(filter(None, _titles(text)), None)
        return f"has the title {excerpt(title)}" if title else "has no title between << and >>"

    def is_clear(self, text: str) -> bool:
        alone = (line.strip(" #*") for line in lines(outside_code(text)))
        real = any(
            line[:2] == "<<" and line[-2:] == ">>" and tokens(line) not in ([], ["title"], ["标题"]) for line in alone
        )
        return real == self.check(text)

    def edit(self, text: str) -> str | None:
        """Only a title that the response already has is marked: one that heads it all, not its first section."""
        first, _, rest = text.partition("\n")
        heading = _HEADING_LINE.fullmatch(first.strip())
        mark = first.partition(" ")[0] + " " if first.startswith("#") else first[:2]
        if not heading or not rest.strip() or any(line.startswith(mark) for line in lines(rest)):
            return None
        return f"<<{next(filter(None, heading.groups())).strip()}>>\n{rest}"

    def literals(self) -> tuple[str, ...]:
        return "<<", ">>"


class Postscript(Kind):
    id = "detectable_content:postscript"
    weight, tasks, cue = 0.8, WRITING, re.compile(r"(?i)\b(?:letter|e-?mail|invitation|newsletter)\b|封信|邮件|邀请")
    dimension, topics, ifeval = "template", ("end",), True
    wordings = {
        "en": (
            "Add a postscript that starts with {postscript_marker}",
            'After your answer, add a note marked "{postscript_marker}"',
            'Close with a postscript, introduced by "{postscript_marker}"',
        ),
        "zh": (
            "请在最后加一段以“{postscript_marker}”开头的附言。",
            "回答之后补充一条附言，用“{postscript_marker}”标出。",
            "结尾要有附言，起首写“{postscript_marker}”。",
        ),
    }
    postscript_marker: str = Field(min_length=1)

    def _pattern(self) -> str:
        return re.sub(r"\\\.(?=\w)", r"\\.\\s?", re.escape(self.postscript_marker.lower()))  # "P. S." counts too.

    def check(self, text: str) -> bool:
        return bool(re.search(self._pattern(), text.lower()))

    def why(self, text: str) -> str:
        return f"has {'' if self.check(text) else 'no '}{excerpt(self.postscript_marker)}"

    def is_clear(self, text: str) -> bool:
        *body, last = lines(text) or [""]
        stands_last = bool(body and re.match(rf"\W{{0,4}}{self._pattern()}\W{{0,4}}\w", last.strip().lower()))
        return self.check(text) == stands_last

    def literals(self) -> tuple[str, ...]:
        return () if "." in self.postscript_marker else (self.postscript_marker,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return (cls(postscript_marker=marker) for marker in ("P.S.", "P.P.S"))


class RepeatPrompt(Kind):
    id = "combination:repeat_prompt"
    weight, tasks = 0.02, EXPLAINING | {Task.FACT}
    dimension, ifeval = "template", True
    topics = ("start", "commas", "marks", "numbers", "person", "forbidden words", "keywords", "language")
    wordings = {
        "en": (
            'First repeat my request, "{prompt_to_repeat}", word for word, then answer it.',
            "Before anything else, copy out this request unchanged, and answer after it: {prompt_to_repeat}",
            'Open by restating "{prompt_to_repeat}" exactly, and then respond.',
        ),
        "zh": (
            "先一字不差地重复我的问题“{prompt_to_repeat}”，再作答。",
            "请先原样抄写这句话，然后回答：{prompt_to_repeat}",
            "开头照录“{prompt_to_repeat}”，随后给出答案。",
        ),
    }
    prompt_to_repeat: str = Field(min_length=1)

    def check(self, text: str) -> bool:
        return text.strip().lower().startswith(self.opening())

    def why(self, text: str) -> str:
        return _start_of(text)

    def is_clear(self, text: str) -> bool:
        return self.check(text) == (straight(self.opening()) in straight(text.lower()))

    def edit(self, text: str) -> str | None:
        return f"{self.prompt_to_repeat}\n\n{text}" if self.is_clear(text) else None

    def opening(self) -> str:
        return self.prompt_to_repeat.strip().lower()

    def literals(self) -> tuple[str, ...]:
        return (self.prompt_to_repeat,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        if 10 <= len(request := hints.prompt.strip()) <= 120 and "\n" not in request and request[-1] in "?？":
            yield cls(prompt_to_repeat=request)
