"""What a prompt already asks for, as far as code can tell. Nothing is added to a prompt on a topic that it raises."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Any

from pairsmith.constraints.text import COMMON, is_spaced, tokens

_NUMBER = r"(?:\d+\+?|one|two|three|four|five|six|seven|eight|nine|ten|a single|a few)"
_UNITS = (
    "word|sentence|paragraph|line|character|page|item|point|step|tip|idea|example|question|reason|way|thing|bullet|"
    "stanza|verse|section"
)
_FORMS = "json|xml|yaml|csv|html|latex|sql|haiku|sonnet|limerick|poem|tweet|headline"
_FORMS_ZH = "诗|对联|代码|脚本|程序|函数"
_BARE = (
    "yes or no|true or false|(?:only|just) (?:answer|reply|respond|output|give|return)"
    "|(?:answer|reply|respond) (?:only|with)"
)
_BARE_ZH = "只(?:回答|输出|回复|需)"
_CODE = r"code|function|script|program|python|javascript|java|regex|query"
# "You are given a short sentence" asks for no length.
_DESCRIBES_THE_INPUT = re.compile(
    r"\b(?:(?:given|shown|presented with|provided with|read|following|of|from|is) (?:an?|the|one|two|a few|a pair of)"
    r"|following(?: two)?) (?:(?:short|long|single|given) )?(?:sentence|paragraph|word|story|passage|tweet"
    r"|text|phrase)s?\b"
    r"|\bdetailed instructions:|\bsentence [12]\b"
)


def _pattern(words: str, chinese: str, other: str = "") -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For any text, and for text that is not plain ASCII. They are quicker apart."""
    english = rf"\b(?=\w)(?:{words}|{other})s?\b" if other else rf"\b(?=\w)(?:{words})s?\b"
    return re.compile(english, re.ASCII), re.compile(chinese)


_TOPICS = {
    "length": _pattern(
        rf"{_NUMBER}[ -](?:[\w-]+,? ){{0,3}}(?:{_UNITS})|"
        r"brief(?:ly)?|concise(?:ly)?|succinct(?:ly)?|short(?:er|en)?|long(?:er)?|"
        rf"detail(?:ed)?|in[ -]depth|length|a (?:sentence|paragraph|word)|essay|{_FORMS}",
        r"[\d一二两三四五六七八九十百千几]+\s*个?[字词句段行条点种项]|简[短要洁单述]|详[细尽]|字数|篇幅|诗|" + _BARE_ZH,
        _BARE,
    ),
    "layout": _pattern(
        r"(?:[2-9]|two|three|four|five|six|seven|ten) (?:\w+,? ){0,3}[a-z]{3,}s|"  # So many of something.
        rf"(?:check)?list|bullet(?:ed)?|numbered|table|markdown|format(?:ted)?|outline|step.by.step|(?:a|one|single) "
        rf"paragraph|section|plain text|prose|{_FORMS}",
        f"列[表出举]|罗列|分[点条段]|表格|格式|大纲|步骤|{_FORMS_ZH}|{_BARE_ZH}",
        _BARE,
    ),
    "start": _pattern(
        rf"(?:start|begin|open)(?:ning|ing)? (?:\w+ ){{0,2}}(?:with|by)|repeat|quotation|quote|greet(?:ing)?|{_FORMS}",
        f"开头|开始|重复|引号|{_BARE_ZH}",
        _BARE,
    ),
    "end": _pattern(
        rf"(?:end|finish|close|conclude)(?:ing)? (?:\w+ ){{0,2}}(?:with|by)|postscript|p\.s|sign[ -]off"
        rf"|signature|follow.up|{_FORMS}",
        f"结尾|结束|附言|{_BARE_ZH}",
        _BARE,
    ),
    "title": _pattern("title|heading|header|headline", "标题|题目"),
    "case": _pattern(rf"capital(?:i[sz]\w+| letter)|(?:upper|lower)[ -]?case\w*|caps|case|{_CODE}", "[大小]写"),
    "language": _pattern(
        "translat(?:e|ed|ion|ing|or)|language|english|french|spanish|german|chinese|japanese|russian"
        "|italian|portuguese|"
        "korean|arabic|hindi|dutch|turkish|czech|finnish|romanian",
        "翻译|译成|[英中日法德俄韩汉][文语]|文言",
    ),
    "commas": _pattern(f"comma|punctuation|csv|json|{_CODE}", f"逗号|标点|{_FORMS_ZH}"),
    "marks": _pattern(
        f"punctuation|exclamation|question mark|colon|parenthes[ei]s|bracket|(?:a|ask|some|\\d+) question|{_CODE}",
        "标点|[问叹冒分括]号|代码",
    ),
    "numbers": _pattern(
        rf"number(?:ed)?|digit|numeral|how (?:many|much|old)|calculate|year|date|when|percent(?:age)?|solve|{_CODE}",
        "数字|多少|几|计算|哪一?年|何时|代码",
        r"\d+\w*",
    ),
    "emphasis": _pattern("bold|italic|highlight(?:ed)?|markdown|asterisk|plain text", "加粗|粗体|斜体|突出|纯文本"),
    "person": _pattern(
        "(?:first|second|third).person|pronoun|yourself|(?:are|do|would|have) you|your|letter|e-?mail|pretend"
        "|role.?play"
        "|act as|imagine|review|opinion",
        "人称|你是谁|自我介绍|扮演|信",
    ),
    "links": _pattern(
        "link|url|website|source|reference|email|phone|contact|cite|citation", "链接|网[址站]|来源|邮箱|电话|联系"
    ),
    "brackets": _pattern("placeholder|bracket|citation|cite", "占位|括号|引用"),
    "apology": _pattern("apolog\\w+|sorry|refuse|decline|turn down|complaint|angry|condolence", "道歉|抱歉|拒绝|投诉"),
    "self": _pattern(
        "ai|artificial intelligence|language model|chatbot|chatgpt|gpt|yourself|are you", "人工智能|模型|你是"
    ),
    "tone": _pattern("casual|informal|slang|contraction|dialogue|conversation|song|rap|lyrics", "口语|对话"),
    "preamble": _pattern(
        "greet(?:ing)?|welcome|polite(?:ly)?|friendly|warm(?:ly)?|courteous|hello", "问候|礼貌|友好|热情"
    ),
    "sign-off": _pattern(
        "offer (?:\\w+ )?(?:help|assistance)|follow.up|sign[ -]off|(?:end|close|finish) (?:\\w+ ){0,2}with", "结尾"
    ),
    "explanation": _pattern(
        rf"{_NUMBER}[ -](?:word|sentence|paragraph)|brief(?:ly)?|concise(?:ly)?|detail(?:ed)?|explanation|only"
        rf"|no other",
        "简[短要洁]|详细|只",
    ),
    "comments": _pattern("comment(?:ed)?|document(?:ed|ation)?|docstring|annotate", "注释"),
    "emoji": _pattern("emoji|emoticon", "表情"),
    "keywords": _pattern("keyword|(?:the|these) word", "关键[词字]"),
    "forbidden words": _pattern("keyword|(?:the|these) word", "关键[词字]"),
    "letters": _pattern("the letter|alphabet", "字母"),
    "sentence length": _pattern("(?:each|every|per|long|short) sentence|(?:a|one|single) sentence", "每[一个]?句"),
}


@lru_cache(maxsize=4)  # The stages that work on one row ask the same questions.
def demands_of(prompt: str) -> Container[str]:
    return _Demands(prompt)


class _Demands:
    """A topic's pattern runs only when it is asked about."""

    def __init__(self, prompt: str) -> None:
        self._prompt = _DESCRIBES_THE_INPUT.sub(" ", prompt.lower())
        self._found: dict[str, bool] = {}

    def __contains__(self, topic: Any) -> bool:
        if topic not in self._found:
            self._found[topic] = self._raises(topic)
        return self._found[topic]

    def _raises(self, topic: str) -> bool:
        if topic == "language" and is_spaced(self._prompt):
            words = tokens(self._prompt)
            if sum(word in COMMON for word in words) < 0.2 * len(words):  # Not English, so it wants its own language.
                return True
        patterns = _TOPICS.get(topic, ())[: 1 if self._prompt.isascii() else 2]
        return any(pattern.search(self._prompt) for pattern in patterns)
