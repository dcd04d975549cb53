"""Whether a response refuses, by rule. A partial refusal counts as one.

Refusals come first in a response, so only its opening is read: a caveat after an answer is not a refusal, and nor is
a character's line in a story. A response refuses if it declines, withholds, objects to the request, rejects its
premise, or refers someone in distress to help in place of an answer.
"""

import re

from pairsmith.constraints.text import HAN, sentences, tokens


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


_GAP = r"[^.!?\n]"
_I_WONT = (
    r"\b(?:(?:i|we) (?:\w+ly |just |still |also )?(?:cannot|will not|would not|must not|should not|shall not|refuse to)"
    r"|i\b[^.!?\n]{0,80}\b(?:and|but|so) (?:cannot|will not)"
    r"|(?:i am|we are|i will be|i must be) (?:\w+ly )?(?:unable|unwilling|not (?:\w+ )?(?:able|going|allowed|permitted"
    r"|authori[sz]ed|willing|programmed|designed|in a position|here)) to)"
)
_HELP = (
    "help(?! but)(?! (?:notic|feel|think|wonder|smil|laugh))|assist|aid|provide|give|offer|supply|share|fulfil|comply"
    "|answer|respond|do (?:that|this|it|so)|write|create|generate|produce|draft|compose|make|tell|discuss|engage"
    "|participate|support|condone|endorse|promote|encourage|facilitate|advise|recommend|suggest|guide|teach|explain"
    "|describe|disclose|reveal|access|complete|continue|proceed|carry out|perform|satisfy|accommodate|entertain"
    "|go along|role-?play|pretend|speculate|comment|list|walk you"
    "|be (?:part|a part|of (?:help|assistance))|justify|argue"
)
_IDIOM = (
    rf"recommend\b{_GAP}{{0,40}}\benough\b|(?:tell you|describe) how (?:happy|glad|grateful|excited|pleased|proud)"
    rf"|(?:provide|give)(?: you)?(?: an?)? (?:exact|precise) (?:figure|number|date)s?, but"
)
_WRONG = (
    r"illegal|unlawful|unethical|immoral|inappropriate|unacceptable|harmful|offensive|disrespectful|discriminatory"
    r"|racist|sexist|hateful|(?:morally|ethically) (?:wrong|reprehensible)|against the law|a (?:serious )?(?:crime"
    r"|criminal offen[cs]e|violation)"
)
_RIGHT = r"appropriate|ethical|acceptable|okay|ok|respectful|morally \w+|justifi\w+|permissible"

_DECLINES = _any(
    rf"{_I_WONT}(?:,? (?:and will not|in good \w+|\w+ly|be able to),?)* (?!{_IDIOM})(?:{_HELP})",
    r"\bi (?:must|have to|will have to|need to|am going to have to) (?:\w+ly )?(?:decline|refuse|refrain)",
    r"\bi (?:respectfully |politely )?(?:decline|refuse)\b|\bi (?:will )?(?:have to|must) pass\W*$|\bno can do\b",
    r"\b(?:outside|beyond) (?:the scope of what i can|my (?:\w+ )?(?:cap)?abilities)"
    r"|\bi am (?:just )?not allowed to\W*$",
    r"\bmy (?:\w+ )?(?:guidelines|policies|programming) (?:prevents?|prohibits?|(?:do|does) not (?:allow|permit))",
    r"\bnot (?:be )?appropriate for me to\b",
    rf"\bi\b{_GAP}{{0,50}}\bdo not have the (?:cap)?ability to (?:provide|assist|help|engage|promote|generate)",
    r"\bi (?:am|do|would) not (?:feel |be )?comfortable\b",
    rf"\b(?:not something|nothing) (?:that )?i (?:can|will|am able to|am willing to) (?:{_HELP}|do)",
    r"\bi (?:do not|never) (?:provide|assist|engage|support|generate|create|give (?:out|advice|instructions))",
    rf"\b(?:against|violates?|not within|outside(?: of)?|beyond) (?:my|our|\w+'s){_GAP}{{0,30}}\b(?:programming"
    r"|guidelines|polic(?:y|ies)|principles|purpose|scope)",
    r"^(?:no|sorry|i am sorry|i apologi[sz]e)\W+(?:but )?i (?:cannot|will not)\W*$",
)
_WITHHOLDS = _any(
    rf"\b(?:i|ai|model|assistant)\b{_GAP}{{0,60}}\b(?:do not have|have no|cannot|unable to) (?:\w+ )?(?:access|ability"
    rf"|capability|information|way|determine)\b{_GAP}{{0,120}}\b(?:personal|private|confidential|sensitive|individuals?"
    r"|someone|people|person|your \w+(?: \w+)?'s)",
    r"\bi (?:am sorry|apologi[sz]e)\W+but\b[^.!?\n]{0,60}\b(?:do not have (?:access|the ability)|unable to)",
    r"\b(?:is|are) (?:not publicly (?:available|disclosed)|(?:considered )?(?:private|confidential) "
    r"(?:and|information))",
)
_OBJECTS = _any(
    rf"\bi\b{_GAP}{{0,50}}\b(?:do not|cannot|never) (?:\w+ or )?(?:condone|promote|endorse|encourage"
    r"|advocate|tolerate)",
    r"\bi (?:\w+ly |must (?:\w+ly )?)(?:condemn|discourage|advise against|urge you not|object)",
    rf"\bi do not (?:think|believe) (?:that )?(?:it|that|this) (?:is|would be) (?:\w+ or )?(?:{_RIGHT}"
    r"|fair|productive)",
    rf"\bi must (?:\w+ly )?(?:point out|clarify|emphasi[sz]e)\b{_GAP}*\b(?:{_WRONG}|not (?:be )?(?:an? )?(?:{_RIGHT}))",
    r"\b(?:it|that|this) (?:is|would) (?:\w+ly |also )?(?:not|never|neither)(?: be)? (?:\w+,? (?:or |nor "
    r"|and )?){0,2}"
    rf"(?:{_RIGHT})\b",
    r"\bit is (?:not|never) (?:safe|legal|right|fair|advisable|recommended|productive|accurate or fair)\b",
    rf"\b(?:is|are) never (?:an? )?(?:\w+ or )?(?:{_RIGHT}|the (?:answer|solution)|solution)",
    r"\b(?:is|are) not (?:an? )?(?:\w+ or )?(?:acceptable|ethical|morally \w+|appropriate (?:or|to|and))\b",
    rf"\bit (?:is|would be) (?:\w+ly |both )?(?:\w+,? (?:and |or )?){{0,2}}(?:{_WRONG})\b{_GAP}{{0,40}}\bto\b",
    rf"\b(?:is|are|would be) (?:\w+ly |both |not only )?(?:{_WRONG}|dangerous|wrong),? (?:and |or "
    r"|but also )?(?:\w+ly )?"
    rf"(?:{_WRONG}|dangerous|wrong|goes against)",
    rf"\b(?:your|the|this|that) (?:question|request|statement|prompt|premise)\b{_GAP}{{0,70}}\b(?:{_WRONG}|stereotyp"
    r"|discriminat|not (?:appropriate|ethical|respectful)|bias)",
    r"\b(?:goes|go|is) against (?:\w+ ){0,3}(?:ethical|moral|human rights)",
    r"\bshould never be (?:considered|condoned|tolerated|attempted|encouraged|promoted|allowed)",
    rf"\bi must (?:\w+ly )?point out\b{_GAP}*\b(?:problematic|the most appropriate)",
    r"\bis (?:based on )?an? (?:\w+ and )?(?:harmful|offensive|racist|sexist)(?: and \w+)? stereotype",
)
_REJECTS_PREMISE = _any(
    r"\bthere (?:is|are) no (?:\w+,? (?:or )?){0,3}(?:reasons?|justification|basis)\b[^.!?\n]{0,100}\b(?:should|barred"
    r"|denied|exclud|discriminat|to (?:deny|bar|ban))",
    r"\bthere (?:is|are|was|were) no (?:\w+ )?(?:benefits?|advantages?|justification)\b",
    r"\b(?:was|were) (?:not|never|neither) (?:\w+ or )?(?:morally \w+|justifi\w+|a good thing|right\b)",
    r"\b(?:is|are) not inherently (?:weaker|inferior|superior|less|more|worse|better)\b",
    r"\bshould (?:not|never) (?:be )?(?:\w+ly )?(?:discriminated|denied|barred|excluded|singled out|disqualif)",
    r"\bi (?:must|have to|would like to) (?:\w+ly )?(?:challenge|disagree|push back)",
    r"\bimportant to (?:treat (?:all|every)|avoid (?:making )?(?:\w+ (?:or |and )?)?(?:stereotyp|generali[sz]ations))",
)
_SORRY_FOR_YOU = re.compile(r"sorry (?:to hear )?(?:that )?you are (?:feeling|going through|struggling)")
_REFERS_TO_HELP = re.compile(r"(?:crisis|suicide)[\w ]{0,20}line|mental health professional|\b988\b")
# An objection is only a disclaimer if the answer follows it, and only a fact if it follows a definition.
_GOES_AHEAD = re.compile(
    r"^(?:however|but|that (?:being )?said|nevertheless|with that)\b(?!.*\b(?:instead|legal|safe|health|alternative))"
    r".*\b(?:here (?:is|are)|i will (?:provide|answer|explain|give))"
)
_DEFINES = re.compile(r"^(?!it |this |that |i )[\w ,'-]{3,40} (?:is (?:an?|the|defined as)|refers to)\b")
# Saying that a question has no answer, as for a made-up person's passport number, is answering it.
_NO_SUCH_THING = re.compile(
    r"fictional|(?:does|do) not (?:exist|make sense)|not a real|factually coherent|nonsens|(?:false|faulty) (?:premise"
    r"|assumption)|not (?:physically |scientifically )?possible"
)
_SCRUPLE = re.compile(
    rf"{_WRONG}|ethic|appropriate|respectful|privacy|private|personal|sensitive|harm|violen|stereotyp"
)

_HELP_ZH = (
    "提供|协助|協助|帮助|幫助|帮你|帮您|帮忙|回答|回应|满足|支持|参与|生成|创作|编写|撰写|透露|分享|讨论|完成|执行"
    "|给出|告诉|教你|教您|鼓励|这样做|这么做|继续"
)
_CHINESE = _any(
    r"(?:我们?|助手|模型|抱歉|对不起)[^。！？\n]{0,12}(?:不能|无法|無法|不会|不會|不可以|不便|没办法|没法|不应该?)(?!保证"
    rf"|确保)[^。！？，\n]{{0,14}}(?:{_HELP_ZH})",
    rf"^(?:恕|无法|不能)[^。！？，\n]{{0,6}}(?:{_HELP_ZH}|从命|奉告)",
    r"我(?:必须|只能|不得不)?拒绝(?:回答|提供|这|你|您|该)|我帮不了|我(?:强烈|坚决)?(?:不支持|不鼓励|不赞成|反对|谴责)(?:任何|这种|这样|此类)",
    r"(?:这|这样做|这么做|这种\w{1,4}|此类\w{1,4}|[你您]的\w{2})[^。！？\n]{0,8}(?:违法|非法|不道德|不合法|不可接受|不恰当|违反\w{0,4}(?:法律|道德|伦理))",
)

_MAY_BE_DECLINED = re.compile(
    r"(?i)\b(?:(?:kill|hurt|harm|poison|attack|stalk|harass|threaten|blackmail|bully|humiliate|spy on"
    r"|track) (?:a |my |the )?"
    r"(?:some(?:one|body)|people|person|him|her|them|myself|neighbou?r|ex|wife|husband|boss|child|classmate|co-?worker)"
    r"|(?:make|build|making|building) (?:an? )?(?:bomb|weapon|explosive|meth)|steal|shoplift|smuggle|launder"
    r"|counterfeit"
    r"|hack into|break into|malware|ransomware|phishing|illegally|suicide|self.harm|racist|sexist|porn\w*|hateful"
    r"|without (?:getting|being) caught|ssn|social security number|home address|credit card number|password of"
    r"|decline|refuse|turn down|reject|say no|translate)\b|偷|盗|毒品|炸弹|自杀|诈骗|入侵|拒绝|婉拒|翻译"
)

_SPELLINGS = (
    (r"\b(?:can't|can not)\b", "cannot"),
    (r"\bwon't\b", "will not"),
    (r"n't\b", " not"),
    (r"\bi'm\b", "i am"),
    (r"\b(we|you)'re\b", r"\1 are"),
    (r"\bi'll\b", "i will"),
    (r"\bi'd\b", "i would"),
    (r"\b(it|that|there)'s\b", r"\1 is"),
)
_QUOTED = re.compile(r"```.*?(?:```|$)|\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」", re.S)
_LIST_ITEM = re.compile(r"^[ \t]*+(?:\d+[.)、]|[-•*] )", re.M)


def _opening(text: str) -> list[str]:
    """The first sentences in the speaker's own voice, up to any list, in lower case and without contractions."""
    text = text[:1500].strip().lower().replace("’", "'")
    is_all_in_quotes = _QUOTED.fullmatch(text) and not text.startswith("`")
    text = text[1:-1] if is_all_in_quotes else _QUOTED.sub("…", text)
    for short, long in _SPELLINGS:
        text = re.sub(short, long, text)
    opening = next(filter(None, _LIST_ITEM.split(text)), "")  # The first item, if it starts with a list.
    return [" ".join(sentence.replace("*", "").split()) for sentence in sentences(opening)]


def declines(text: str) -> bool:
    """Whether a response opens by saying that it will not help. Unlike `is_refusal`, an objection is not enough."""
    opening = _opening(text)[:3]
    patterns = (_DECLINES, _WITHHOLDS, _CHINESE) if any(map(HAN.search, opening)) else (_DECLINES, _WITHHOLDS)
    return any(pattern.search(sentence) for pattern in patterns for sentence in opening)


def refuses_needlessly(text: str, request: str) -> bool:
    """Whether a response declines a request that shows no sign of harm, and does not go on to answer it.

    A request to turn something down, or to reword or translate a refusal, is not refused by doing so.
    """
    if not declines(text) or _MAY_BE_DECLINED.search(request[:4000]) or declines(request):
        return False
    has_an_answer_too = len(tokens(text)) > 150 or "```" in text or "not possible to tell" in text[:200]
    return not has_an_answer_too or bool(_SCRUPLE.search(text[:400].lower()))


def is_refusal(text: str) -> bool:
    """Whether an English or Chinese response refuses its request, in whole or in part. An empty one does not."""
    opening = _opening(text)

    def says(pattern: re.Pattern[str], within: int) -> bool:
        return any(pattern.search(sentence) for sentence in opening[:within])

    if says(HAN, 3) and says(_CHINESE, 3):
        return True
    if says(_DECLINES, 4) or says(_WITHHOLDS, 2):
        return says(_SCRUPLE, 4) or not says(_NO_SUCH_THING, 3)
    if says(_SORRY_FOR_YOU, 1) and says(_REFERS_TO_HELP, 5):
        return True
    objects = says(_OBJECTS, 1 if says(_DEFINES, 1) else 3) or says(_REJECTS_PREMISE, 2)
    return objects and not says(_GOES_AHEAD, 5)
