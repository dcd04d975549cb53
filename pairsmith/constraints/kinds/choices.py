"""Features that one user wants and another does not. MAPL needs such kinds, which can favour either response."""

from typing import ClassVar

from pairsmith.constraints.kind import Kind, Span
from pairsmith.constraints.kinds.markup import NoLists, NoMarkdown
from pairsmith.constraints.kinds.style import NoClosingOffer, NoPleasantries
from pairsmith.constraints.shapes import WithOrWithout
from pairsmith.constraints.tasks import EXPLAINING, WITH_REMARKS, Request, Task


class _BanOrItsOpposite(WithOrWithout):
    """Without the feature it means what `ban` does."""

    weight, tasks, spare_tasks = 0.15, EXPLAINING | {Task.READING}, WITH_REMARKS
    ban: ClassVar[type[Kind]]

    def check(self, text: str) -> bool:
        return self.ban().check(text) == (self.choice == "without")

    def why(self, text: str) -> str:
        return self.ban().why(text)

    def is_clear(self, text: str) -> bool:
        return self.ban().is_clear(text)

    def limits(self) -> dict[str, Span]:
        return super().limits() | (self.ban().limits() if self.choice == "without" else {})

    def fits(self, request: Request) -> bool:
        """Nobody wants a label dressed up. Around code, a courtesy does no harm."""
        is_around_code = request.task == Task.CODE and self.dimension == "tone"
        return self.choice == "without" or request.task in EXPLAINING or is_around_code

    def clashes(self, other: Kind) -> bool:
        return self.ban().clashes(other) or (self.choice == "with" and isinstance(other, self.ban))


class ListOrProse(_BanOrItsOpposite):
    id, ban = "format:list", NoLists
    dimension, topics = "list", ("layout",)
    wordings = {
        "en": (
            "Answer {choice} a bulleted or numbered list.",
            "Lay it out {choice} bullet points or numbered items.",
            "I prefer a reply {choice} a list, bulleted or numbered.",
        ),
        "zh": ("回答{choice}分点或编号的列表。", "排版时{choice}项目符号或序号。", "我希望回复{choice}分点或编号。"),
    }


class MarkdownOrPlain(_BanOrItsOpposite):
    id, ban = "format:markdown", NoMarkdown
    spare_tasks = WITH_REMARKS - {Task.CODE}
    dimension, topics = "output_format", ("layout", "emphasis")
    wordings = {
        "en": (
            "Write it {choice} Markdown such as bold, headings or code blocks.",
            "Format the answer {choice} Markdown emphasis, headings or code fences.",
            "I prefer a reply {choice} Markdown bold, italics, headers or fenced code.",
        ),
        "zh": (
            "回答{choice}Markdown的加粗、标题或代码块。",
            "排版时{choice}粗体、斜体、#标题或代码块。",
            "我希望回复{choice}Markdown的强调、标题或代码块。",
        ),
    }


class Greeting(_BanOrItsOpposite):
    id, ban = "style:greeting", NoPleasantries
    dimension, topics = "tone", ("preamble", "start")
    wordings = {
        "en": (
            'Open {choice} a greeting or a courtesy such as "Sure!"',
            "Start your reply {choice} a friendly greeting or acknowledgement.",
            "I prefer answers that begin {choice} a pleasantry.",
        ),
        "zh": (
            "开头{choice}问候或“好的”之类的客套话。",
            "回答的开场{choice}寒暄。",
            "我希望回复的开头{choice}客套话。",
        ),
    }


class ClosingOffer(_BanOrItsOpposite):
    id, ban = "style:closing_offer", NoClosingOffer
    dimension, topics = "tone", ("sign-off", "end")
    wordings = {
        "en": (
            "End {choice} an offer of further help.",
            'Close {choice} an offer such as "let me know if you need more".',
            "I prefer answers that finish {choice} an invitation to ask more.",
        ),
        "zh": (
            "结尾{choice}愿意继续帮忙的表示。",
            "收尾时{choice}“如有问题请告诉我”之类的话。",
            "我希望回复的末尾{choice}欢迎追问的话。",
        ),
    }
