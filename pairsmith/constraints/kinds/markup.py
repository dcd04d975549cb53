"""Lists, emphasis and other Markdown."""

import re
from collections.abc import Iterable

from pydantic import Field

from pairsmith.constraints.kind import SOME, Hints, Span
from pairsmith.constraints.shapes import Counted, Exactly, Forbids, Requires
from pairsmith.constraints.text import keywords, regrouped

_BULLET = re.compile(r"^[ \t]*[-*•+·] +\S", re.M)
_NUMBERED = re.compile(r"^[ \t]*\d{1,2}(?:[.)] +|[.、](?=[\u3400-\u9fff]))\S", re.M)
_ANY_NUMBERING = re.compile(
    r"(?:^|(?<=[\s:：。;；]))[*#]*[(（]?(?:\d{1,2}|[一二三四五六七八九十])[.)、）．](?!\d)|(?i:step) \d", re.M
)
_BOLD = re.compile(r"\*\*[^\s*][^\n*]*\*\*")
_ITALIC = re.compile(r"(?<![A-Za-z\d*])\*([^\s*](?:[^\n*]*[^\s*])?)\*(?![A-Za-z\d*])")
_HEADING = re.compile(r"^#{1,6} +\S", re.M)


def _prose(text: str) -> str:
    """The text outside code blocks, where `#` and `*` mean other things."""
    return "\n".join(text.split("```")[::2])


def _emphasise(text: str, count: int, mark: str) -> str | None:
    if "*" in text or "`" in text:
        return None
    for word in keywords(text)[:count]:
        text = re.sub(rf"(?<![A-Za-z*]){word}(?![A-Za-z*])", f"{mark}{word}{mark}", text, count=1)
    return text


class Bullets(Exactly):
    id = "detectable_format:number_bullet_lists"
    dimension, topics, ifeval = "list", ("layout", "length"), True
    quantity, steps, typical = "bullets", (2, 3, 4, 5, 6, 7, 8, 10), (2, 3, 4, 5)
    wordings = {
        "en": (
            "Use exactly {number} Markdown bullet points.",
            'Your answer must contain exactly {number} bullets, each on a line that starts with "* " or "- ".',
            "Include a Markdown bulleted list of {number} points, no more and no fewer.",
        ),
        "zh": (
            "请使用恰好{number}个Markdown项目符号要点。",
            "回答要包含正好{number}个以“* ”或“- ”开头的要点。",
            "用Markdown无序列表列出{number}点，不多不少。",
        ),
    }
    number: int = Field(alias="num_bullets")

    def count(self, text: str) -> int:
        return len(re.findall(r"^[^\S\n]*(?:\*[^*].*|-.*)$", text, re.M))  # As in IFEval, "---" and "*word*" count.

    def other_counts(self, text: str) -> Iterable[int]:
        bullets = len(_BULLET.findall(_prose(text)))
        return bullets, bullets or len(_NUMBERED.findall(text))

    def edit(self, text: str) -> str | None:
        items = regrouped(text, self.number)
        return "\n".join(f"* {item}" for item in items) if items else None


class NumberedList(Exactly):
    id = "format:numbered_list"
    dimension, topics = "list", ("layout", "length", "numbers")
    quantity, steps, typical = "numbered items", (2, 3, 4, 5, 6, 7, 8, 9, 10), (3, 4, 5)
    wordings = {
        "en": (
            "Include a numbered list of exactly {number} items.",
            "Give exactly {number} numbered points, each on its own line.",
            "Your answer should have a numbered list with {number} entries, no more and no fewer.",
        ),
        "zh": (
            "请包含一个恰好{number}项的数字编号列表。",
            "用阿拉伯数字编号，正好列出{number}点，每点另起一行。",
            "回答要有带数字序号的{number}个条目，不多不少。",
        ),
    }

    def count(self, text: str) -> int:
        return len(_NUMBERED.findall(text))

    def other_counts(self, text: str) -> Iterable[int]:
        runs = re.findall(r"^[ \t]*(\d{1,2})[.)、]", text, re.M)
        return len(_ANY_NUMBERING.findall(text)), max(map(int, runs), default=0)  # Two lists are not one.

    def edit(self, text: str) -> str | None:
        items = regrouped(text, self.number)
        return "\n".join(f"{place}. {item}" for place, item in enumerate(items, 1)) if items else None


class NoLists(Forbids):
    id = "format:no_lists"
    dimension, topics, quantities, prohibits = "list", ("layout",), ("bullets", "numbered items"), False
    pattern = re.compile(f"{_BULLET.pattern}|{_NUMBERED.pattern}", re.M)
    lookalike = re.compile(rf"^\s*(?:[-•+·●]|\*(?!\*)|[A-Za-z][.)] )|{_ANY_NUMBERING.pattern}", re.M)
    wordings = {
        "en": (
            "Do not use bullet points or numbered lists.",
            "Write without any bulleted or numbered list.",
            "No bullets and no numbered items, please.",
        ),
        "zh": ("不要使用项目符号或编号列表。", "回答中不得出现分点或编号的列表。", "请勿用序号或圆点来罗列。"),
    }

    def is_clear(self, text: str) -> bool:
        return len(self.pattern.findall(_prose(text))) > 1 or (self.check(text) and super().is_clear(text))


class Highlights(Counted):
    id = "detectable_format:number_highlighted_sections"
    dimension, topics, ifeval = "text_pattern", ("emphasis",), True
    quantity, typical = "highlights", (1, 2, 3)
    wordings = {
        "en": (
            "Highlight at least {number} phrase{s} with Markdown asterisks, like *this*.",
            "Put asterisks around {number} or more key words or phrases.",
            "Emphasise no fewer than {number} part{s} of the answer by wrapping in asterisks.",
        ),
        "zh": (
            "请用Markdown星号突出至少{number}处内容，如*重点*。",
            "用星号包住不少于{number}个关键词句。",
            "回答里要有{number}处或更多用星号标出的重点。",
        ),
    }
    number: int = Field(alias="num_highlights")

    def count(self, text: str) -> int:
        found = re.findall(r"\*[^\n*]*\*", text) + re.findall(r"\*\*[^\n*]*\*\*", text)
        return sum(bool(part.strip("*").strip()) for part in found)

    def other_counts(self, text: str) -> Iterable[int]:
        return (len(re.findall(r"(?<![A-Za-z\d*])(\*{1,3})[^\s*](?:[^\n*]*[^\s*])?\1", _prose(text))),)

    def edit(self, text: str) -> str | None:
        return _emphasise(text, self.number, "*")


class Bold(Counted):
    id = "format:bold"
    dimension, topics = "text_pattern", ("emphasis",)
    quantity, typical = "bold", (1, 2, 3)
    wordings = {
        "en": (
            "Put at least {number} phrase{s} in Markdown bold.",
            "Use **bold** for {number} or more key terms.",
            "Mark no fewer than {number} part{s} of the answer in bold, with double asterisks.",
        ),
        "zh": (
            "请用Markdown加粗至少{number}处内容。",
            "把不少于{number}个关键词写成**粗体**。",
            "回答里要有{number}处或更多用双星号加粗的文字。",
        ),
    }

    def count(self, text: str) -> int:
        return len(_BOLD.findall(_prose(text)))

    def other_counts(self, text: str) -> Iterable[int]:
        """2**3 and 4**2 are powers, and Markdown has a second mark for bold."""
        return (len(re.findall(r"(?<![A-Za-z\d])(\*\*|__)[^\s*_][^\n*]*?\1(?![A-Za-z\d])", _prose(text))),)

    def edit(self, text: str) -> str | None:
        return _emphasise(text, self.number, "**")


class Headings(Counted):
    id = "format:headings"
    weight = 0.5
    dimension, topics = "hierarchy", ("layout", "title", "length")
    quantity, steps = "headings", (1, 2, 3, 4)
    wordings = {
        "en": (
            "Use at least {number} Markdown heading{s} (lines starting with #).",
            "Organise the answer under {number} or more # headings.",
            "Structure it with no fewer than {number} Markdown # header{s}.",
        ),
        "zh": (
            "请使用至少{number}个以#开头的Markdown标题。",
            "用不少于{number}个#标题来组织回答。",
            "回答要有{number}个或更多的Markdown（#）小标题。",
        ),
    }

    def count(self, text: str) -> int:
        return len(_HEADING.findall(_prose(text)))

    def other_counts(self, text: str) -> Iterable[int]:
        return len(re.findall("^#", text, re.M)), len(re.findall(r"(?:\A|\n\n)#{1,6} [^\n]+\n+[^#\n]", _prose(text)))


class Table(Requires):
    id = "format:table"
    weight = 0.4
    dimension, topics, quantities = "output_format", ("layout", "length"), ("tables",)
    pattern = re.compile(r"\|[^\n]*\n[ |:]*-{2,}[ :]*\|[-| :]*\n[^\n]*\|")
    lookalike = re.compile(r"\|[^\n]*\n[^\n]*\|")
    wordings = {
        "en": (
            "Include a Markdown table.",
            "Present part of the answer as a table in Markdown.",
            "I want a Markdown table in the reply.",
        ),
        "zh": ("请包含一个Markdown表格。", "用Markdown表格呈现部分内容。", "回答里要有一张Markdown格式的表。"),
    }

    @classmethod
    def suits(cls, hints: Hints) -> bool:
        several = (
            r"(?i)\b(?:compare|differences?|types|kinds|options|pros|what are|plan|schedule)\b|比较|区别|哪些|计划"
        )
        return bool(re.search(several, hints.prompt[:300]))


class CodeBlock(Requires):
    id = "format:code_block"
    dimension, topics, quantities = "output_format", ("layout", "emphasis"), ("code blocks",)
    pattern = re.compile(r"```[^\n`]*\n[^`].*?```", re.S)
    lookalike = re.compile("```|~~~")
    wordings = {
        "en": (
            "Include a code block fenced with triple backticks.",
            "Put at least part of the answer in a fenced Markdown code block.",
            "The reply needs a block between ``` fences.",
        ),
        "zh": (
            "请包含一个用三个反引号围起来的代码块。",
            "至少把部分内容放进Markdown代码块。",
            "回答里要有一个```代码块。",
        ),
    }

    @classmethod
    def suits(cls, hints: Hints) -> bool:
        return bool(
            re.search(r"(?i)\b(?:code|script|function|command|python|sql)\b|代码|脚本|函数|命令", hints.prompt[:300])
        )


class NoMarkdown(Forbids):
    id = "format:no_markdown"
    dimension, topics, prohibits = "output_format", ("layout", "emphasis"), False
    quantities = ("bold", "headings", "code blocks", "highlights")
    pattern = re.compile(f"{_BOLD.pattern}|{_ITALIC.pattern}|{_HEADING.pattern}|```", re.M)
    lookalike = re.compile(r"[*`]|^#|__|\b_\w[^\n]*_\b|<[bi]>", re.M)
    wordings = {
        "en": (
            "Do not use Markdown emphasis, headings or code blocks.",
            "Keep it plain: no bold or italics, no # headings, no code fences.",
            "Leave out Markdown's bold, italics, headers and fenced code.",
        ),
        "zh": (
            "不要使用Markdown的加粗、斜体、标题或代码块。",
            "回答中不得出现粗体、斜体、#标题和代码块。",
            "请勿用Markdown来强调文字、加标题或围代码。",
        ),
    }

    def edit(self, text: str) -> str | None:
        return None if "`" in text else _ITALIC.sub(r"\1", re.sub(r"(?m)\*\*|^#{1,6} +", "", text))


class Placeholders(Counted):
    id = "detectable_content:number_placeholders"
    dimension, topics, ifeval = "template", ("brackets",), True
    quantity, typical = "placeholders", (1, 2, 3)
    wordings = {
        "en": (
            "Include at least {number} placeholder{s} in square brackets, such as [name].",
            "Leave {number} or more square-bracketed blanks for me to fill in, like [date].",
            "Use no fewer than {number} [bracketed] placeholder{s}.",
        ),
        "zh": (
            "请包含至少{number}个用方括号表示的占位符，如[姓名]。",
            "留出不少于{number}处形如[日期]的待填内容。",
            "回答里要有{number}个或更多的[方括号]占位符。",
        ),
    }
    number: int = Field(alias="num_placeholders")

    def count(self, text: str) -> int:
        return len(re.findall(r"\[[^\]\n]*\]", text))

    def other_counts(self, text: str) -> Iterable[int]:
        return (len(re.findall(r"(?<![A-Za-z\]])\[[^\W\d][\w '’]+\](?![(\[:])", _prose(text))),)

    @classmethod
    def suits(cls, hints: Hints) -> bool:
        return bool(
            re.search(r"(?i)\b(?:write|draft|template|letter|email|invitation)\b|写|模板|邮件|邀请", hints.prompt[:300])
        )


class Citations(Counted):
    id = "format:citations"
    weight = 0.2
    dimension, topics = "citation", ("brackets", "numbers")
    quantity, steps, typical = "citations", (1, 2, 3), (1, 2)
    wordings = {
        "en": (
            "Cite at least {number} source{s} with bracketed numbers such as [1].",
            "Mark {number} or more different references in the style [1].",
            "Refer to no fewer than {number} source{s}, numbered in square brackets.",
        ),
        "zh": (
            "请用[1]这样的编号引用至少{number}个来源。",
            "以方括号编号标注不少于{number}条不同的参考资料。",
            "回答里要有{number}个或更多形如[1]的引用。",
        ),
    }

    def count(self, text: str) -> int:
        return len(set(re.findall(r"\[[1-9]\d?\]", text)))

    def is_clear(self, text: str) -> bool:
        return not self.count(text) or not re.search(r"`|=|\[0\]", text)  # In code they are indices.

    def limits(self) -> dict[str, Span]:
        return super().limits() | {"digits": SOME}
