"""Lists, emphasis and other Markdown."""

import itertools
import re
from collections.abc import Iterable

from pydantic import Field

from pairsmith.constraints.kind import SOME, Span
from pairsmith.constraints.protected import is_protected
from pairsmith.constraints.shapes import Counted, Exactly, Forbids, Requires
from pairsmith.constraints.tasks import ANY_TASK, EXPLAINING, PROSE, WITH_REMARKS, Task
from pairsmith.constraints.text import lines, outside_code

_BULLET = re.compile(r"^[ \t]*+[-*•+·] ++\S", re.M)
_NUMBERED = re.compile(r"^[ \t]*\d{1,2}(?:[.)] +|[.、](?=[\u3400-\u9fff]))\S", re.M)
_ANY_NUMBERING = re.compile(
    r"(?:^|(?<=[\s:：。;；]))[*#]{0,6}[(（]?(?:\d{1,2}|[一二三四五六七八九十])[.)、）．](?!\d)|(?i:step) \d", re.M
)
_BOLD = re.compile(r"\*\*[^\s*][^\n*]*+\*\*")
_ITALIC = re.compile(r"(?<![A-Za-z\d*])\*([^\s*][^\n*]*+)(?<!\s)\*(?![A-Za-z\d*])")
_HEADING = re.compile(r"^#{1,6} +\S", re.M)
_ITEM_MARK = re.compile(r"^(?:[-*•+]|\d{1,2}[.)]) +", re.M)
_LEAD_IN = re.compile(r"^((?:[-*•+]|\d{1,2}[.)]) +)([^\W\d][\w '’&/-]{1,38}\w)(?=: \S|：)", re.M)
_BLANK = re.compile(  # What nobody would take for anything but a blank to fill in.
    r"(?i)\b(?:your|insert|name|date|time|address|company|number|email|phone|city|place|location|recipient|link|product"
    r"|amount|position|job|reason|contact)|姓名|名[称字]|日期|时间|地[址点]|公司|电话"
)
_SEVERAL_POINTS = re.compile(
    r"(?i)\b(?:what are|what should|some|ways?|tips|advice|ideas|steps|how (?:to|do|can|should|does)|why"
    r"|benefits|reasons"
    r"|examples|suggest|recommend|explain|summar\w+|differences?|compare|what makes|causes?)\b"
    r"|哪些|建议|如何|怎[么样]|为什么|介绍|总结|区别"
)


def _emphasise(text: str, mark: str) -> str | None:
    """The words that lead each item of a list, as in "Light: a sunny window". Code cannot tell any other key term."""
    leads = len(_LEAD_IN.findall(text))
    if leads < 2 or leads != len(_ITEM_MARK.findall(text)) or re.search(r"`|\*\S", text):
        return None
    return _LEAD_IN.sub(rf"\1{mark}\2{mark}", text)


def _relisted(text: str, mark: str) -> str | None:
    """A response's one flat list with other marks. `mark` is a format string over the item's number."""
    marks = list(_ITEM_MARK.finditer(text))
    if len(marks) != len(_BULLET.findall(text)) + len(_NUMBERED.findall(text)) or len(marks) < 2 or "`" in text:
        return None
    first, last = marks[0], marks[-1]
    between = lines(text[first.start() : last.start()])
    if len(between) != len(marks) - 1 or re.search(r"(?i)\b(?:step|item|point|option|number|bullet|order)", text):
        return None
    numbers = itertools.count(1)
    return _ITEM_MARK.sub(lambda _: mark.format(next(numbers)), text)


class Bullets(Exactly):
    id = "detectable_format:number_bullet_lists"
    weight, tasks, cue = 1.5, EXPLAINING | {Task.READING}, _SEVERAL_POINTS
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
        return len(re.findall(r"^[^\S\n]*+(?:\*[^*].*|-.*)$", text, re.M))  # As in IFEval, "---" and "*word*" count.

    def other_counts(self, text: str) -> Iterable[int]:
        bullets = len(_BULLET.findall(outside_code(text)))
        return bullets, bullets or len(_NUMBERED.findall(text))

    def edit(self, text: str) -> str | None:
        return _relisted(text, "- ")


class NumberedList(Exactly):
    id = "format:numbered_list"
    weight, tasks, cue = 1.2, EXPLAINING | {Task.READING}, _SEVERAL_POINTS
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
        return len(_NUMBERED.findall(outside_code(text)))

    def other_counts(self, text: str) -> Iterable[int]:
        runs = re.findall(r"^[ \t]*+(\d{1,2})[.)、]", text, re.M)
        return len(_ANY_NUMBERING.findall(text)), max(map(int, runs), default=0)  # Two lists are not one.

    def edit(self, text: str) -> str | None:
        return _relisted(text, "{}. ")


class NoLists(Forbids):
    id = "format:no_lists"
    weight, tasks = 0.8, PROSE | {Task.FACT, Task.MATHS}
    spare_tasks = WITH_REMARKS
    dimension, topics, quantities, prohibits = "list", ("layout",), ("bullets", "numbered items"), False
    pattern = re.compile(f"{_BULLET.pattern}|{_NUMBERED.pattern}", re.M)
    lookalike = re.compile(rf"^[ \t]*+(?:[-•+·●]|\*(?!\*)|[A-Za-z][.)] )|{_ANY_NUMBERING.pattern}", re.M)
    wordings = {
        "en": (
            "Do not use bullet points or numbered lists.",
            "Write without any bulleted or numbered list.",
            "No bullets and no numbered items, please.",
        ),
        "zh": ("不要使用项目符号或编号列表。", "回答中不得出现分点或编号的列表。", "请勿用序号或圆点来罗列。"),
    }

    def found(self, text: str) -> re.Match[str] | None:
        return super().found(outside_code(text))

    def why(self, text: str) -> str:
        return f"{len(self.pattern.findall(outside_code(text)))} list items"

    def is_clear(self, text: str) -> bool:
        return len(self.pattern.findall(outside_code(text))) > 1 or (self.check(text) and super().is_clear(text))


class Highlights(Counted):
    id = "detectable_format:number_highlighted_sections"
    weight, tasks = 0.2, EXPLAINING | {Task.READING}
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
        found = re.findall(r"\*[^\n*]*+\*", text) + re.findall(r"\*\*[^\n*]*+\*\*", text)
        return sum(bool(part.strip("*").strip()) for part in found)

    def other_counts(self, text: str) -> Iterable[int]:
        return (len(re.findall(r"(?<![A-Za-z\d*])(\*{1,3})[^\s*][^\n*]*+(?<!\s)\1", outside_code(text))),)

    def edit(self, text: str) -> str | None:
        return _emphasise(text, "*")


class Bold(Counted):
    id = "format:bold"
    weight, tasks = 0.8, EXPLAINING | {Task.READING}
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
        return len(_BOLD.findall(outside_code(text)))

    def counted(self) -> str:
        return "bold phrases"

    def other_counts(self, text: str) -> Iterable[int]:
        """2**3 and 4**2 are powers, and Markdown has a second mark for bold."""
        return (len(re.findall(r"(?<![A-Za-z\d])(\*\*|__)[^\s*_][^\n*]{0,200}?\1(?![A-Za-z\d])", outside_code(text))),)

    def edit(self, text: str) -> str | None:
        return _emphasise(text, "**")


class Headings(Counted):
    id = "format:headings"
    weight, tasks = 0.5, EXPLAINING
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
        return len(_HEADING.findall(outside_code(text)))

    def other_counts(self, text: str) -> Iterable[int]:
        return len(re.findall("^#", text, re.M)), len(
            re.findall(r"(?:\A|\n\n)#{1,6} [^\n]++\n++[^#\n]", outside_code(text))
        )


class Table(Requires):
    id = "format:table"
    weight, tasks = 1.5, EXPLAINING
    cue = re.compile(
        r"(?i)\b(?:compar\w+|differences?|types|kinds|options|pros|versus|vs|schedule)\b|比较|区别|哪些|计划"
    )
    dimension, topics, quantities = "output_format", ("layout", "length"), ("tables",)
    pattern = re.compile(r"^[^|\n]*+\|[^\n]*+\n[ |:]*+-{2,}+[ :]*+\|[-| :]*+\n[^|\n]*+\|", re.M)
    lookalike = re.compile(r"^[^|\n]*+\|[^\n]*+\n[^|\n]*+\|", re.M)
    wordings = {
        "en": (
            "Include a Markdown table.",
            "Present part of the answer as a table in Markdown.",
            "I want a Markdown table in the reply.",
        ),
        "zh": ("请包含一个Markdown表格。", "用Markdown表格呈现部分内容。", "回答里要有一张Markdown格式的表。"),
    }


class CodeBlock(Requires):
    id = "format:code_block"
    weight, tasks = 3, frozenset({Task.CODE})
    cue = re.compile(
        r"(?i)\b(?:write|implement|create|fix|convert|give|provide|show|how (?:to|do|can))\b|```|写|实现|怎么|如何"
    )
    dimension, topics, quantities = "output_format", ("layout", "emphasis"), ("code blocks",)
    pattern = re.compile(r"```[^\n`]*+\n[^`].*?```", re.S)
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


class NoMarkdown(Forbids):
    id = "format:no_markdown"
    tasks = ANY_TASK - {Task.CODE, Task.DATA}
    dimension, topics, prohibits = "output_format", ("layout", "emphasis"), False
    quantities = ("bold", "headings", "code blocks", "highlights")
    pattern = re.compile(f"{_BOLD.pattern}|{_ITALIC.pattern}|{_HEADING.pattern}|```", re.M)
    lookalike = re.compile(r"[*`]|^#|__|\b_\w[^\n_]*+_\b|<[bi]>", re.M)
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
        """Marks go in the pairs that they came in, and only where the response has no code or maths."""

        def unmarked(match: re.Match[str]) -> str:
            return match[0] if is_protected(match.string, match.start(), match.start() + 1) else match[0].strip("*")

        if "`" in text:
            return None
        plain = _ITALIC.sub(unmarked, _BOLD.sub(unmarked, re.sub(r"(?m)^#{1,6} +(?=[^\sa-z])", "", text)))
        return plain if not re.search(r"\S\*|\*\S", plain) else None


class Placeholders(Counted):
    id = "detectable_content:number_placeholders"
    weight, tasks = 1, frozenset({Task.PIECE})
    cue = re.compile(r"(?i)\b(?:template|letter|e-?mail|invitation|announcement)\b|模板|邮件|邀请|封信")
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
        return len(_bracketed(text))

    def other_counts(self, text: str) -> Iterable[int]:
        return (sum(bool(_BLANK.search(inside)) for inside in _bracketed(re.sub(r"\](?=[(\[])", "\n", text))),)


def _bracketed(text: str) -> list[str]:
    """As in IFEval: from a [ to the next ] on its line."""
    before_a_close = (part for line in text.split("\n") for part in line.split("]")[:-1])
    return [part.partition("[")[2] for part in before_a_close if "[" in part]


class Citations(Counted):
    id = "format:citations"
    weight, tasks = 0.2, EXPLAINING
    cue = re.compile(r"(?i)\b(?:research|evidence|studies|scientific|academic)\b|研究|证据|论文")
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
