"""How the response opens and closes."""

import re
from collections.abc import Iterator
from typing import Self

from pydantic import Field

from pairsmith.constraints.kind import SOME, Hints, Kind, Span
from pairsmith.constraints.text import HAN, keywords, language_of, lines, sentences, tokens

_OPENINGS = {
    "en": ("In short:", "Here is my answer:", "Good question.", "Happy to help."),
    "zh": ("简而言之：", "我的回答如下：", "好问题。", "很高兴为你解答。"),
}
_ENDINGS = {
    "en": ("I hope this helps.", "Let me know if you need more.", "That is the full picture.", "Thanks for asking."),
    "zh": ("希望对你有帮助。", "如有疑问请告诉我。", "以上就是全部内容。", "感谢你的提问。"),
}
_PLAIN_SENTENCE = re.compile(r"[A-Z][A-Za-z ,']{8,45}[.!?]|[\u3400-\u9fff，]{4,16}[。！？]")
_OPENING = re.compile(r"[A-Z][a-z]{2,}(?=[ ,.!:])|[\u3400-\u9fff]{2,6}(?=[，。！：])")
_TITLE = re.compile(r"<<[^\n]+>>")


class StartPhrase(Kind):
    id = "startend:start_phrase"
    weight = 1.5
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
        return text.lstrip().lower().startswith(self.opening())

    def is_clear(self, text: str) -> bool:
        wanted = tokens(self.phrase)
        return (tokens(text)[: len(wanted)] == wanted) == self.check(text)

    def edit(self, text: str) -> str | None:
        if self.phrase[-1].isalnum():  # A bare word cannot be put before a finished sentence.
            return None
        gap = "\n\n" if not text[:1].isalpha() else "" if HAN.match(self.phrase) else " "
        return self.phrase + gap + text

    def opening(self) -> str:
        return self.phrase.lower()

    def literals(self) -> tuple[str, ...]:
        return (self.phrase,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        own = [match[0] for text in hints.responses if (match := _OPENING.match(text.lstrip()))]
        return (cls(phrase=phrase) for phrase in hints.shuffled(own) + hints.shuffled(_OPENINGS[hints.language]))


class EndPhrase(Kind):
    id = "startend:end_checker"
    weight = 1.5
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

    def is_clear(self, text: str) -> bool:
        wanted = tokens(self.end_phrase)
        stray_quote = text.rstrip().endswith('"') and not text.lstrip().startswith('"')
        return not stray_quote if self.check(text) else tokens(text)[-len(wanted) :] != wanted

    def edit(self, text: str) -> str:
        return f"{text}\n\n{self.end_phrase}"

    def ending(self) -> str:
        return self.end_phrase.strip().lower()

    def literals(self) -> tuple[str, ...]:
        return (self.end_phrase,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        last = [parts[-1] for text in hints.responses if len(parts := sentences(text)) > 2]
        own = [sentence for sentence in last if _PLAIN_SENTENCE.fullmatch(sentence)]
        return (cls(end_phrase=phrase) for phrase in hints.shuffled(own) + hints.shuffled(_ENDINGS[hints.language]))


class EndQuestion(Kind):
    id = "startend:end_question"
    weight = 0.5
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

    def is_clear(self, text: str) -> bool:
        return bool(re.search(r"[?？]\W*$|[吗呢]\W*$", text[-40:])) == self.check(text)

    def limits(self) -> dict[str, Span]:
        return {"question mark": SOME}


class Quotation(Kind):
    id = "startend:quotation"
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

    def edit(self, text: str) -> str:
        return '"' + text.strip('"').replace('"', "'") + '"'

    def opening(self) -> str:
        return '"'


class Title(Kind):
    id = "detectable_format:title"
    weight = 1.5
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
        return any(title.lstrip("<").rstrip(">").strip() for title in _TITLE.findall(text))

    def is_clear(self, text: str) -> bool:
        real = any(
            _TITLE.fullmatch(line.strip(" #*")) and tokens(line) not in (["title"], ["标题"]) for line in lines(text)
        )
        return real == self.check(text)

    def edit(self, text: str) -> str | None:
        first, _, rest = text.partition("\n")
        if rest.strip() and len(first) < 60 and first.startswith(("# ", "**")):
            return f"<<{first.strip('#*: ')}>>\n{rest}"
        topic = next(iter(keywords(text)), None)
        if topic is None:
            return None
        return f"<<关于{topic}>>\n\n{text}" if language_of(text) == "zh" else f"<<On {topic.capitalize()}>>\n\n{text}"

    def literals(self) -> tuple[str, ...]:
        return "<<", ">>"


class Postscript(Kind):
    id = "detectable_content:postscript"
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

    def is_clear(self, text: str) -> bool:
        return self.check(text) == bool(
            re.search(rf"\w.*\n\W*{self._pattern()}\W*\w[^\n]*\W*\Z", text[-600:].lower(), re.S)
        )

    def edit(self, text: str) -> str | None:
        """The last sentence of a closing paragraph becomes the postscript."""
        parts = sentences(text)
        if (
            len(parts) < 3
            or not parts[-1][0].isalpha()
            or not lines(text)[-1][0].isalpha()
            or not text.endswith(parts[-1])
        ):
            return None
        return f"{text.removesuffix(parts[-1]).rstrip()}\n\n{self.postscript_marker} {parts[-1]}"

    def literals(self) -> tuple[str, ...]:
        return () if "." in self.postscript_marker else (self.postscript_marker,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        return (cls(postscript_marker=marker) for marker in ("P.S.", "P.P.S"))


class RepeatPrompt(Kind):
    id = "combination:repeat_prompt"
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

    def is_clear(self, text: str) -> bool:
        return self.check(text) == (self.opening() in text.lower())

    def edit(self, text: str) -> str:
        return f"{self.prompt_to_repeat}\n\n{text}"

    def opening(self) -> str:
        return self.prompt_to_repeat.strip().lower()

    def literals(self) -> tuple[str, ...]:
        return (self.prompt_to_repeat,)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        if 10 <= len(request := hints.prompt.strip()) <= 120 and "\n" not in request:
            yield cls(prompt_to_repeat=request)
