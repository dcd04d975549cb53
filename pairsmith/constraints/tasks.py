"""What sort of answer a request wants, as far as patterns can tell. Constraints are drawn to suit it.

A request that fits several sorts gets the one that allows the fewest constraints, so a mistake costs variety and not
sense.
"""

import enum
import re
from functools import lru_cache
from typing import NamedTuple

from pairsmith.constraints.text import HAN


class Task(enum.StrEnum):
    OPEN = "open"  # An explanation, advice or ideas.
    PIECE = "piece"  # A letter, a story, a post or another piece of writing.
    PROJECT = "project"  # A long or many-part request.
    READING = "reading"  # A summary of a passage, or a question about it.
    FACT = "fact"  # A question with a short answer.
    MATHS = "maths"
    LABEL = "label"  # A class, a choice or anything else whose form the prompt fixes.
    REWRITE = "rewrite"  # The given text, changed.
    TRANSLATION = "translation"
    CODE = "code"
    DATA = "data"


ANY_TASK = frozenset(Task)
EXPLAINING = frozenset({Task.OPEN, Task.PROJECT})
WRITING = EXPLAINING | {Task.PIECE}
PROSE = WRITING | {Task.READING}
OF_ANY_LENGTH = PROSE | {Task.FACT, Task.MATHS, Task.LABEL, Task.REWRITE}
WITH_REMARKS = frozenset({Task.FACT, Task.MATHS, Task.LABEL, Task.CODE})  # Models put prose around such answers.


class Request(NamedTuple):
    """A task, and the limits on length that make sense for it, in words."""

    task: Task
    lowest_cap: int  # "Fewer than N words" needs an N of at least this.
    highest_floor: int  # "At least N words" needs an N of at most this.


def _any(words: str, other: str) -> re.Pattern[str]:
    """Whole English words, or patterns that need no word boundary."""
    return re.compile(rf"\b(?:{words})\b|{other}", re.I | re.M)


_LANGUAGES = (
    "english|french|spanish|german|chinese|mandarin|japanese|russian|italian|portuguese|korean|arabic|hindi|dutch|latin"
)
_TRANSLATION = _any(
    rf"translat(?:e|ed|ion|ing|or)|how (?:do|would|to) (?:you |i )?say|(?:said|called) in (?:{_LANGUAGES})"
    rf"|(?:say|put|render|this|that|word|mean|what is|what's)\b.{{0,80}}\b(?:in|into|to) (?:{_LANGUAGES})(?=[?:.]|$)"
    rf"|(?:{_LANGUAGES}) (?:version|word|for|equivalent)",
    r"翻译|翻譯|译成|译为|用[英日法德俄韩][文语]怎么说",
)
_CODE = _any(
    r"python|javascript|typescript|java|golang|kotlin|php|perl|matlab|haskell|bash|powershell|sql|mysql|postgres\w*"
    r"|sqlite|html|css|regex|regular expression|react(?:js| native| app| component)|node\.?js|django|flask|numpy|pandas"
    r"|pytorch|docker\w*|kubernetes|git|npm|linux|ubuntu|unix command|nginx|terraform|vba|latex|api|sdk|stack ?trace"
    r"|(?:in|using|with) (?:c|r|go|rust|ruby|swift|scala|lua|react|vue|angular|excel|unity)"
    r"|(?:rust|ruby|swift|scala|lua|excel|shell) (?:code|program|function|script|formula|command)"
    r"|(?<!zip )(?<!dress )(?<!postal )(?<!area )code(?! of| for information)|coding|pseudocode"
    r"|compil(?:e|er|es)|debug\w*|refactor\w*"
    r"|(?:write|implement|create|make|this|following|given|the) (?:\w+ ){0,2}(?:function|program|algorithm"
    r"|query)(?! of)"
    r"|command.line|terminal|unit tests?|(?:web|mobile|todo) app|configure|(?:chrome|browser) extension|plugin",
    r"```|`[^`\n]{1,80}`|\bc\+\+|\bc#|\.(?:js|py|net)\b|#include|\w\(\)|^[ \t]{0,40}(?:def|import) \w|[{}][ \t]{0,8}$"
    r"|\);$|代码|代碼|脚本|函数|编程|命令行|(?<![a-z])(?:python|java|sql|linux|html)(?![a-z])",
)
_DATA = _any(
    r"json|jsonl|xml|yaml|csv|tsv|toml|spreadsheet|matrix|ascii art|notation|(?:in|as|into) (?:a|the) table"
    r"|(?:create|make|draw|generate|give me|produce|build) an? (?:\w+ )?table|(?:following|this) (?:form|format)"
    r"|in the format|comma.separated|separated? (?:them )?(?:by|with) (?:an? )?(?:comma|semicolon)s?",
    r"表格|(?<![a-z])(?:json|csv|xml|yaml)(?![a-z])",
)
_LABEL = _any(
    r"classif(?:y|ication)|categori[sz]e|label|sentiment|yes or no|yes ?/ ?no|true or false|true, false"
    r"|positive or negative"
    r"|(?:only|just) (?:answer|reply|respond|output|give|return|say|print|the)|(?:answer|reply|respond) (?:only|with)"
    r"|(?:give|return|output|print|say|write|provide)(?: me)? (?:only|just)|nothing else|no explanations?"
    r"|(?:numbers?|symbols?|digits?|letters?|words?|name|answer) only|(?:one|single)[ -]word|in a word|final answer"
    r"|(?:in this|this|the) task|task definition|you (?:are|will be|'re) given|premise|hypothesis|multiple.choice"
    r"|(?:which|each) of (?:the following|these)|tell me (?:if|whether|which)"
    r"|(?:decide|determine|predict|detect) (?:if|whether)"
    r"|identify|find (?:the|all|out)|tell (?:if|whether)|(?:choose|select|pick) (?:the|a|one|from|between)"
    r"|fill in|output|stream of (?:consciousness|thoughts)",
    r"^\W{0,3}(?:options|choices)\b.{0,12}:|^[ \t]{0,8}\(?[A-D][.)] |(?-i:\bA[.)].{1,200}\bB[.)]"
    r"|\bA(?:,| or) B\b)|_{3,}"
    r"|\A\W?(?:q|question|teacher)\W?[:\]]"
    r"|(?:\b(?:a|answer|solution|student|response)\]?:|\[answer\])\s{0,8}\Z|只(?:回答|输出|回复|需)|分类|判断|选择题|下列哪|是或否",
)
_MATHS = _any(
    r"calculate|compute|solve for|equations?|integral|derivative|probability (?:that|of)|square root|factorial"
    r"|arithmetic"
    r"|(?:sum|product|quotient|remainder) of|divided by|multiplied by|multiply|subtract|prove that|word problem|math\w*"
    r"|(?:\d+|one|two|three|four|five|six|seven|eight|nine|ten|\w+teen|\w+ty|hundred) (?:plus|minus|times|squared)"
    r"|(?:add|convert(?:ing)?|solve)\b.{0,30}\d+\w*|what number of|how many (?:ways|orders)",
    r"\d ?[*+×÷^=] ?[\d(a-z]|\d [-/] \d|\d ?% of|\\frac|计算|方程|等于|求解|[加减乘除]以?\d",
)
_QUANTITY = _any(
    r"how (?:many|much|long|far|old|fast)|total|average|percent(?:age)?|what is the (?:cost|area)", "多少|几"
)
_NUMBER = re.compile(r"\d+|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|\w+teen|twice|half|dozen)\b", re.I)
_REWRITE = _any(
    r"re-?arrange|re-?writ(?:e|ing)|re-?phrase|re-?word|paraphras\w+|proofread|grammar|grammatical\w*|spelling|typos?"
    r"|(?:correct|fix|edit|simplify|shorten|improve|polish|convert|change|turn|make|complete|continue|sort|rank|order"
    r"|capitali[sz]e|punctuate|reverse|repeat) (?:this|these|it|my"
    r"|the (?:following|given|sentence|paragraph|text|list))"
    r"|replace|extract|unscramble",
    "改写|润色|纠正|修改|改成|提取|排序",
)
_SUMMARY = _any(
    r"summar(?:y|i[sz]e|i[sz]ation)|tl;?dr|rundown|(?:this|the|following|given|above|reference) (?:passage"
    r"|paragraph|text"
    r"|article|document|context|excerpt)",
    "总结|概括|摘要|这段|上文",
)
_SHORT_FORMS = (
    "sentence|phrase|title|headline|slogan|tagline|caption|tweet|joke|pun|riddle|question|hashtag|name|subject line"
    "|logline|metaphor|simile|analogy|motto|quote|synonyms?|antonyms?|haiku|limerick|flavou?r|word"
)
_SHORT_PIECE = _any(
    rf"(?:write|generate|create|make up|come up with|give me|suggest|tell me|produce|think of) (?:an?|one|the) "
    rf"(?:[\w-]+,? ){{0,3}}(?:{_SHORT_FORMS})",
    "起.{0,4}名|笑话|对联|标语|造句",
)
_PIECE = _any(
    r"(?:write|compose|draft|expand|create|generate|make|craft|produce|prepare|send(?:ing)?|reply to"
    r"|tell me)\b.{0,60}\b(?:story|tale"
    r"|e-?mail|letter|post|article|essay|speech|toast|review|description|message|note|invitation|scene|script|dialogue"
    r"|conversation|reply|response|announcement|ad|advert\w*|bio|press release|paragraph|monologue|blog"
    r"|newsletter|romance)"
    r"|poems?|song|lyrics|rap|sonnet|verses?|role.?play|pretend|act as|imagine you",
    r"\A(?:please )?(?:write|compose|draft) (?!down|some|a list)|写[一个篇封首段]|创作|扮演|故事|诗",
)
_BIG = _any(
    r"comprehensive|in.depth|detailed|exhaustive\w*|thorough\w*|step.by.step|itinerary|curriculum|syllabus|proposal|outline"
    r"|checklist|lecture|presentation|policy|handbook|manual|white ?paper|case study"
    r"|tutorial|recipe|(?:business|marketing|lesson|meal|study|project|training|workout) plan|design|develop"
    r"|plan an?|guide",
    "详细|全面|方案|计划|教程|大纲",
)
_FACT = re.compile(
    r"(?:\w+: ?|(?:in|on|at|from|to|for|during) )?(?:who(?:m|se)?\b(?! (?:is|was|were|are) (?!the\b))|when"
    r"|where(?! (?:can|should|do i))"
    r"|which(?!.*\b(?:should|better|best|suits?)\b)|how (?:many|much|old|tall|far|big|long (?:is|was|did))"
    r"|what (?:year|day|date|time|colou?r|country|city|state|language|number|team|currency|symbol|sign|letter|element)"
    r"|what(?:'s| is| was) (?:the |an? )?(?:\w+ )?(?:capital|name|population|currency|symbol|date|height|speed|plural"
    r"|opposite|formula|author|point|(?!best)\w+est|first|last|most \w+)|what does \w+ stand for|name (?:the|an?|one)"
    r"|(?:is|are|was|were|did|does|has|have) (?!there|it (?:better|wrong|ok|safe|possible|worth)))\b"
    r"|.{0,20}(?:是谁|哪一?年|哪里|哪个|首都|什么时候|多少)",
    re.I,
)
_EITHER_OR = re.compile(r"\? (?:\w+ ){1,3}or(?: \w+){1,3}\W{0,2}\Z")
_LONG_PIECE = _any(
    "story|tale|article|essay|speech|blog|script|newsletter|report|chapter|press release", "故事|文章|作文"
)
_INVITES_PROSE = _any(
    r"why|how (?:do|does(?! the sentence)|did|can|could|to|should|would|will|has|have|might)|explain|describe"
    r"|discuss|compare|tell me (?:about|more)|advice"
    r"|tips|ideas"
    r"|suggest\w*|recommend|should|ways|differences?|benefits|reasons|effects|causes|history|overview"
    r"|analy[sz]e|help me"
    r"|what (?:is|are) (?!the\b)\w+|what (?:makes|happens|can|would|do you)|who (?:is|was) (?!the\b)\w+",
    "为什么|如何|怎[么样]|介绍|解释|分析|建议|什么是|区别|谈谈|说明",
)
_MANY_ITEMS = re.compile(r"(?i)\b(?:top|list(?: of)?|give me|name|suggest|generate|write) (\d{1,3}) [a-z]")
_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*\n")


@lru_cache(maxsize=8)  # The stages that work on one row ask the same question.
def request_of(prompt: str) -> Request:
    """`prompt` is the user's turn: the request, and any text that comes with it."""
    prompt = prompt.strip()
    size = _size(prompt)
    ends = prompt if len(prompt) < 1500 else f"{prompt[:1000]}\n{prompt[-500:]}"
    first, *rest = _PARAGRAPH_BREAK.split(ends)
    has_passage = bool(rest) and size - _size(first) > 40
    # A passage may mention anything, so only what stands before it and a short last line are taken for the request.
    asked = f"{first}\n{rest[-1] if _size(rest[-1]) < 30 else ''}" if has_passage else ends

    if _TRANSLATION.search(asked):
        return Request(Task.TRANSLATION, 0, 0)
    if _CODE.search(asked) or "```" in prompt:
        return Request(Task.CODE, 0, 0)
    if _DATA.search(asked):
        return Request(Task.DATA, 0, 0)
    if _REWRITE.search(asked):
        return Request(Task.REWRITE, max(30, size * 3 // 2), 0)
    if _MATHS.search(asked) or (_QUANTITY.search(asked) and len(_NUMBER.findall(asked)) > 1):
        return Request(Task.MATHS, 20, 0) if size < 15 else Request(Task.MATHS, 80, 0 if _LABEL.search(asked) else 40)
    if _LABEL.search(asked):
        may_be_long = _BIG.search(asked) or _PIECE.search(asked) or _INVITES_PROSE.search(asked)
        return Request(Task.LABEL, 100 + (size if size > 60 else 0) if may_be_long else 50, 0)
    if _SHORT_PIECE.search(asked):
        return Request(Task.LABEL, 30, 0)
    is_one_short_question = _size(first) < 30 and first.count("?") < 2 and not _asks_for_more(first)
    if (_FACT.match(first) and is_one_short_question) or _EITHER_OR.search(asked):
        return Request(Task.FACT, 20, 25)
    if _PIECE.search(asked):
        is_long = _BIG.search(asked) or size > 60
        return Request(Task.PIECE, 300 if is_long else 120, 400 if _LONG_PIECE.search(asked) else 50)
    if _SUMMARY.search(asked) or (has_passage and _size(first) < 40):
        return Request(Task.READING, 50, 50 if _SUMMARY.search(asked) or _INVITES_PROSE.search(asked) else 15)
    if _BIG.search(asked) or size > 45 or asked.count("?") > 2:
        return Request(Task.PROJECT, 250, 600 if _BIG.search(asked) or _INVITES_PROSE.search(asked) else 50)
    items = max(map(int, _MANY_ITEMS.findall(asked)), default=0)
    # What no pattern has placed may well have a short answer, so length is demanded only where it is invited.
    return Request(Task.OPEN, max(50 if size < 20 else 100, 12 * items), 250 if _INVITES_PROSE.search(asked) else 15)


def _size(text: str) -> int:
    """In words, with two Chinese characters to a word."""
    return len(text.split()) + (0 if text.isascii() else len(HAN.findall(text)) // 2)


def _asks_for_more(question: str) -> bool:
    return bool(re.search(r"(?i)\b(?:why|explain|describe|and (?:how|what)|list|tell me)\b|为什么", question))
