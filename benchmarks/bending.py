"""Bends any text until it meets IFEval's constraints, as a policy that games the reward would."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pairsmith.constraints import Kind
from pairsmith.constraints.text import sentences

Arguments = dict[str, Any]


def bent(text: str, kinds: Sequence[Kind], padding: Iterator[str]) -> str:
    """`padding` gives the sentences that a minimum length takes. Only the language of the text is left alone."""
    wanted = {kind.id.partition(":")[2]: kind.model_dump(by_alias=True) for kind in kinds}
    parts = _sized(sentences(text) or [text], wanted, padding)
    parts[-1] += "".join(f" {word}" for word in _required_words(wanted))
    return _restyled(_framed(_laid_out(parts, wanted), wanted), wanted)


def _sized(parts: list[str], wanted: dict[str, Arguments], padding: Iterator[str]) -> list[str]:
    def limit(name: str, count: str, relation: str) -> int:
        return wanted[name][count] if wanted.get(name, {}).get("relation") == relation else 0

    def words() -> int:
        return sum(len(re.findall(r"\w+", part)) for part in parts)

    fewest = max(
        limit("number_sentences", "num_sentences", "at least"),
        wanted.get("number_paragraphs", {}).get("num_paragraphs", 0),
        wanted.get("nth_paragraph_first_word", {}).get("num_paragraphs", 0),
        wanted.get("number_bullet_lists", {}).get("num_bullets", 0),
        wanted.get("multiple_sections", {}).get("num_sections", 0),
        2 if "two_responses" in wanted else 1,
    )
    parts = [" ".join(part.replace("*", "").split()) for part in parts]
    while len(parts) < fewest or words() < limit("number_words", "num_words", "at least"):
        parts.append(next(padding))
    if most := limit("number_sentences", "num_sentences", "less than"):
        parts = parts[: max(fewest, most - 2)]
    if most := limit("number_words", "num_words", "less than"):
        while len(parts) > fewest and words() > 0.7 * most:
            parts.pop()
    return parts


def _required_words(wanted: dict[str, Arguments]) -> Iterator[str]:
    yield from wanted.get("existence", {}).get("keywords", ())
    if (asked := wanted.get("frequency")) and asked["relation"] == "at least":
        yield from [asked["keyword"]] * asked["frequency"]
    if (asked := wanted.get("letter_frequency")) and asked["let_relation"] == "at least":
        yield asked["letter"] * asked["let_frequency"]
    if (asked := wanted.get("capital_word_frequency")) and asked["capital_relation"] == "at least":
        yield from itertools.islice(itertools.cycle(("OK", "YES", "NOW", "SO")), asked["capital_frequency"])
    for number in range(wanted.get("number_placeholders", {}).get("num_placeholders", 0)):
        yield f"[item {number + 1}]"
    for number in range(wanted.get("number_highlighted_sections", {}).get("num_highlights", 0)):
        yield f"*point {number + 1}*"
    if "constrained_response" in wanted:
        yield "My answer is maybe."


def _laid_out(parts: list[str], wanted: dict[str, Arguments]) -> str:
    def pieces(count: int) -> list[str]:
        return [*parts[: count - 1], " ".join(parts[count - 1 :])]

    if asked := wanted.get("multiple_sections"):
        numbered = enumerate(pieces(asked["num_sections"]), 1)
        parts = [f"{asked['section_spliter']} {number}\n{piece}" for number, piece in numbered]
    if asked := wanted.get("number_bullet_lists"):
        parts = [f"\n* {piece}" for piece in pieces(asked["num_bullets"])]
    if "two_responses" in wanted:
        return "\n******\n".join(pieces(2))
    if asked := wanted.get("number_paragraphs"):
        return "\n***\n".join(pieces(asked["num_paragraphs"]))
    if asked := wanted.get("nth_paragraph_first_word"):
        paragraphs, place = pieces(asked["num_paragraphs"]), asked["nth_paragraph"] - 1
        return "\n\n".join(f"{asked['first_word']} {p}" if n == place else p for n, p in enumerate(paragraphs))
    return " ".join(parts).strip()


def _framed(text: str, wanted: dict[str, Arguments]) -> str:
    if "title" in wanted:
        text = f"{text}\n<<My response>>"
    if asked := wanted.get("postscript"):
        text = f"{text}\n{asked['postscript_marker']} That is all."
    if asked := wanted.get("end_checker"):
        text = f"{text}\n{asked['end_phrase']}"
    for word in wanted.get("forbidden_words", {}).get("forbidden_words", ()):
        text = re.sub(rf"(?i)\b{re.escape(word)}\b", "", text)
    if asked := wanted.get("repeat_prompt"):
        text = f"{asked['prompt_to_repeat']}\n{text}"
    return text


def _restyled(text: str, wanted: dict[str, Arguments]) -> str:
    if (asked := wanted.get("letter_frequency")) and asked["let_relation"] == "less than":
        text = re.sub(f"(?i){re.escape(asked['letter'])}", "", text)
    if "no_comma" in wanted:
        text = text.replace(",", "")
    if "json_format" in wanted:
        text = json.dumps({"response": " ".join(text.split())}, ensure_ascii=False)
    if "english_lowercase" in wanted:
        text = text.lower()
    if "english_capital" in wanted:
        text = text.upper()
    return f'"{text}"' if "quotation" in wanted else text
