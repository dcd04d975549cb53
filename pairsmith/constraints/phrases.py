"""The courtesies that assistants put before and after an answer."""

import re

COURTESY = (
    r"sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright|no problem|hello(?: there)?|hi(?: there)?"
    r"|hey(?: there)?"
    r"|greetings|(?:that(?:'s| is) an? |what an? )?(?:great|good|excellent|interesting) question"
    r"|thanks?(?: you)? for (?:asking|(?:your|the) (?:question|message|request)|reaching out)"
    r"|(?:i(?:'d|'m|'ll| would| am| will)(?: be)? )?(?:more than )?(?:happy|glad|delighted|here) to (?:help|assist)"
    r"|i can (?:certainly |definitely )?help"
)
COURTESY_ZH = "好的|当然|没问题|你好|您好|好问题|很高兴"
_OPENS = re.compile(rf"\W{{0,4}}(?:(?:{COURTESY})(?=[,.!:]| (?:you|with)\b|$)|(?:{COURTESY_ZH})(?=[，。！：为可]))")
_ONLY_COURTESY = re.compile(
    rf"(?i:(?:(?:{COURTESY}),? ?){{1,3}}(?:you)?(?: with that)?)[.!]\s+(?=[A-Z])|(?:{COURTESY_ZH})[。！]\s*(?=\w)"
)
# What may be a preamble, or may be the answer's own first words.
_MAY_OPEN = re.compile(
    rf"\W{{0,4}}(?:(?:{COURTESY}|here|below|the following|dear|thanks?|i|as an?|let|great|good|well|ah|oh"
    rf"|yes, i|based on"
    rf"|sorry|to answer|welcome|please)\b|{COURTESY_ZH}|以下|下面|我|作为)"
)
OFFER = re.compile(
    r"(?i)(?:^|(?<=[.!?,\n] )|(?<=\n)|\bplease |\bjust |\bto |\band )let me know\b"
    r"|\bfeel free to (?:ask|reach|let|contact)"
    r"|\b(?:don't|do not) hesitate to (?:ask|reach|let|contact)"
    r"|\banything else (?:i can|you)|\bwould you like (?:me to|to know)"
    r"|\bif you (?:have|need) any (?:more|other|further)"
    r"|如果[你您]?还?有(?:其他|任何|更多)|(?:随时|欢迎)(?:告诉|问|提问|联系)|还有什么[^。\n]{0,8}帮"
)
MAY_SIGN_OFF = re.compile(
    rf"{OFFER.pattern}|\bhope\b|\bgood luck\b|\b(?:any|more|other|further) (?:questions|help|assistance)\b|\bregards\b"
    r"|\bsincerely\b|\bthank|\benjoy\b|\b(?:happy|glad|here) to\b|\bhappy \w+ing\b|\bi can\b|\bplease\b"
    r"|\b(?:send|tell|show|give|ask) me\b|\bi(?:'ll| will|'d| would| could)\b"
    r"|\?\W{0,4}\Z|希望|祝"
)


def _head(text: str) -> str:
    return text.lstrip()[:120].lower().replace("’", "'")


def tail(text: str) -> str:
    """Where a sign-off would be."""
    return text.rstrip()[-250:].replace("’", "'")


def opens_with_pleasantry(text: str) -> bool:
    """Whether it plainly starts with a greeting, a "Sure!" or the like."""
    return bool(_OPENS.match(_head(text)))


def without_pleasantries(text: str) -> str:
    """The text after any first sentences that are courtesy and nothing else."""
    while match := _ONLY_COURTESY.match(text):
        text = text[match.end() :]
    return text


def without_offer(text: str) -> str | None:
    """The text before a last paragraph that only offers more help."""
    body, _, last = text.rpartition("\n\n")
    parts = re.split(r"(?<=[.!?]) |(?<=[。！？])(?=.)", last) if len(last) < 200 else [""]
    is_only_an_offer = all(OFFER.search(part) or re.match(r"(?:I hope|Hope) th|希望", part) for part in parts)
    return body if body.rstrip().endswith(tuple(".!`。！")) and is_only_an_offer and "\n" not in last else None


def opens_with_courtesy(text: str) -> bool:
    """Whether anyone might take its first words for a preamble."""
    return bool(_MAY_OPEN.match(_head(text)) or re.search(rf"\b(?:{COURTESY})\b", _head(text)))


def has_sign_off(text: str) -> bool:
    """Whether anyone might take its last words for a sign-off."""
    return bool(MAY_SIGN_OFF.search(tail(text)))
