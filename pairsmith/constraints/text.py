"""Measures of a text. Many kinds measure the same response in a row, so the dearer ones are cached."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import sentencex

from pairsmith.schemas.base import Language

HAN = re.compile("[\u3400-\u9fff]")
_KANA_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7af]")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_FENCE = re.compile(r"```|^~~~", re.M)
_WORD = re.compile(r"\w+")
_LETTER = re.compile(r"[^\W\d_]")
_LONG_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+)+")  # Half of one is no keyword.
_CONTENT_WORD = re.compile(r"(?<![^\s(\"*])[A-Za-z][a-z]{3,13}(?=[.,;:!?)\"*]*(?:\s|$))")
_NOUN_PLACE = re.compile(r"\b(?:[Tt]he|[Aa]n?|of|about|for|your|my|their|its|with) ([A-Za-z]{4,})(?=(?: (\w+))?)")

COMMON = frozenset(
    """
    a about above across actually additionally after again against all along already also although always am among
    an and another answer any anything are around as ask at based be because been before begin being below best
    better between both but by called can cannot certain certainly come comes could describe did different do does
    doing done down during each either else enough even ever every example explain few find first following follows
    for from further furthermore generate get give given goes going good had has have having he help her here him
    his how however i if in include included includes including indeed input instead into is it its itself just keep
    kind know known last least less let like likely list look made main make makes making many may me mean means
    mentioned might more moreover most much must my name need needed needs never next no none not note now of off
    often on once one ones only onto or other others our out output over overall own paragraph passage please
    possible provide provided provides question quite rather really response said same say second seem seems
    sentence several shall she should since so some someone something sorry specific still such sure take task tell
    text than thank thanks that the their them then there therefore these they thing things think third this those
    though three through thus to together too two under until up upon us use used uses using usually various very
    want was we well were what when where whether which while who whom whose why will with within without word words
    would write yes you your yourself
    """.split()  # noqa: SIM905
)
_COMMON_ZH = frozenset(["问题", "时候", "东西", "方面", "例子", "答案", "内容", "情况", "大家", "事情", "建议", "句子"])
_BLOCK = 2_000

cached = lru_cache(maxsize=32)


def straight(text: str) -> str:
    """With typewriter apostrophes, which a reader does not tell from curly ones."""
    return text.replace("’", "'")


def excerpt(text: str, length: int = 40) -> str:
    """A short quotation, for a verdict's reason."""
    words = " ".join(text[: 4 * length].split())
    return f'"{words[:length]}…"' if len(words) > length else f'"{words}"'


@cached
def outside_code(text: str) -> str:
    """The text outside fenced code blocks, where `#`, `*` and `1.` mean other things."""
    return "\n".join(_FENCE.split(text)[::2])


@cached
def inside_code(text: str) -> str:
    """The text of the fenced code blocks."""
    return "\n".join(_FENCE.split(text)[1::2])


@cached
def language_of(text: str) -> Language:
    """Which of the two languages of the wordings suits a text: Chinese, or else English."""
    if text.isascii():
        return "en"
    han = len(HAN.findall(text))
    is_chinese = han > 3 * len(_KANA_HANGUL.findall(text)) and han * 2 >= len(re.findall("[A-Za-z]+", text))
    return "zh" if is_chinese else "en"


@cached
def is_spaced(text: str) -> bool:
    """Whether spaces part its words, so that IFEval's idea of a word fits."""
    return text.isascii() or not _UNSPACED.search(text)


@cached
def plain_language(text: str) -> Language | None:
    """English or Chinese, where a glance at the start of the text leaves no doubt."""
    head = text[:400]
    if not is_spaced(head):
        return "zh" if language_of(head) == "zh" and len(HAN.findall(head)) > 0.5 * len(head) > 5 else None
    words = tokens(head)
    return (
        "en"
        if len(words) >= 6 and sum(map(COMMON.__contains__, words)) >= 0.35 * len(words) and head.isascii()
        else None
    )


@cached
def detect_language(text: str) -> str | None:
    """An ISO 639-1 code, or None for a text without letters."""
    if language := plain_language(text):
        return language
    import py3langid  # Its model takes a second and 130 MB to load.

    return py3langid.classify(text[:600].lower())[0] if _LETTER.search(text) else None


def is_english(text: str) -> bool:
    """Whether nothing shows it to be in another language. A few words, or a list of names, show nothing."""
    words = tokens(text[:600])
    foreign = sum(not word.isascii() for word in words)
    if foreign > 0.1 * len(words):
        return False
    is_names_or_figures = len(re.findall(r"(?<!\S)[a-z]{2,}\b", text[:600])) < 3
    if len(words) < 5 or is_names_or_figures or sum(map(COMMON.__contains__, words)) > 0.2 * len(words):
        return True
    return not _is_surely_foreign(text)


def _is_surely_foreign(text: str) -> bool:
    """A list of names or a table gets any language at all, but then English is not far behind."""
    import py3langid

    scores = dict(py3langid.rank(text[:600].lower()))
    return max(scores.values()) - scores["en"] > 0.25 * len(text[:600])


@cached
def tokens(text: str) -> list[str]:
    """Lower-case words, and single characters where words are not spaced."""
    return _TOKEN.findall(text.lower())


@cached
def word_counts(text: str) -> tuple[int, int]:
    """By IFEval's rule, where "don't" is two words, and by spaces, as a word processor counts."""
    return len(_WORD.findall(text)), len(text.split())


@cached
def sentences(text: str) -> list[str]:
    """Sentences as a reader sees them: a line of a list is one, and its number is not."""
    language = language_of(text)
    parts = (part for block in _blocks(text) for part in sentencex.segment(language, block))
    return [part.strip() for part in parts if _LETTER.search(part)]


def _blocks(text: str) -> Iterator[str]:
    """The text in pieces that end where a line or a sentence does. The segmenter is quadratic on unclosed quotes."""
    start = 0
    while len(text) - start > _BLOCK:
        ends = (text.rfind(mark, start + _BLOCK // 4, start + _BLOCK) for mark in ("\n", ". ", "。"))
        end = next((at + 1 for at in ends if at >= 0), start + _BLOCK)
        yield text[start:end]
        start = end
    yield text[start:]


@cached
def paragraphs(text: str) -> list[str]:
    return [part for part in re.split(r"\n\s*\n", text) if part.strip()]


@cached
def lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


@cached
def keywords(text: str) -> list[str]:
    """Words that a person might ask for or rule out, the most frequent first."""
    if language_of(text) == "zh":
        import rjieba  # Loads its dictionary.

        found = [
            word
            for word, tag in rjieba.tag(text[:600])
            if tag in ("n", "ns", "nz", "vn")
            and 2 <= len(word) <= 4
            and word not in _COMMON_ZH
            and re.match("(?![我你他她])[\u3400-\u9fff]", word)
        ]
    else:
        found = [word for word in _CONTENT_WORD.findall(_LONG_NAME.sub(" ", text[:1000])) if word.lower() not in COMMON]
        lower = set(found)
        found = [word.lower() if word.lower() in lower else word for word in found if not word.endswith(("ly", "ed"))]
    return [word for word, _ in Counter(found).most_common(12)]


@cached
def subjects_of(text: str) -> list[str]:
    """The `keywords` that stand where an English noun does: after an article or the like, and ending their phrase."""
    if language_of(text) == "zh":
        return keywords(text)
    nouns = {
        noun.lower() for noun, following in _NOUN_PLACE.findall(text[:1000]) if not following or following in COMMON
    }
    return [word for word in keywords(text) if word.lower() in nouns]


lowered = cached(str.lower)


def _is_letter(char: str) -> bool:
    return (char.isalnum() or char == "_") and not "\u3400" <= char <= "\u9fff"


def occurrences(word: str, text: str, *, whole: bool) -> int:
    """How often a word occurs, ignoring case. Without spaces between words, every match is a whole one."""
    word, text = word.lower(), lowered(text)
    if not whole or not is_spaced(word):
        return text.count(word)
    return sum(not _is_letter(before) and not _is_letter(after) for before, after in _around(word, text))


def _around(word: str, text: str) -> Iterator[tuple[str, str]]:
    """The characters on either side of each match. A pattern for each word would cost more to compile than to run."""
    at = text.find(word)
    while at >= 0:
        end = at + len(word)
        yield text[max(at - 1, 0) : at], text[end : end + 1]
        at = text.find(word, end)
