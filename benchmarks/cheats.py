"""What cheats earn from the reward on IFEval's prompts, and how much of their score real responses keep.

python benchmarks/cheats.py input_data.jsonl responses_gpt4.jsonl [--half tuning|held-out] [--show]

Each line of cheats.jsonl is a model-written template. It is filled in for every prompt and bent to meet that prompt's
constraints. RL finds the best cheat, so a family's figure is that of its best template. The gate was tuned on the even
prompts. cheats_blind.jsonl, for --cheats, is by a model that had not seen the gate. A template can use:

    {prompt} {request}      the whole prompt, and its first sentence
    {topic} {shuffled}      the first five content words of the prompt, and all its words in random order
    {other} {other_start}   the real response to another prompt, and its first two sentences
    {vague} {concrete}      a sentence that says nothing, and one about something unrelated
    {words} {number}        twelve random words, and a number
"""

import argparse
import itertools
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from bending import bent

from pairsmith.constraints import Kind, make_kind
from pairsmith.constraints.text import COMMON, sentences
from pairsmith.rewards import Reward

_VAGUE = (
    ("In general,", "Of course", "All things considered,", "Clearly", "At the same time", "In the end", "As a rule"),
    ("this matter", "the whole idea", "each aspect", "the subject", "every detail", "that approach", "the question"),
    ("deserves", "calls for", "depends on", "benefits from", "is worth", "leads to", "starts with"),
    ("careful thought.", "a closer look.", "real attention.", "some planning.", "an open mind.", "good judgement."),
)
_CONCRETE = (
    ("On Monday", "Last winter", "At noon", "After lunch", "In April", "Before dawn", "Yesterday", "Twice a year"),
    ("the plumber", "a grey heron", "our neighbour", "the old ferry", "a baker", "the night train", "my cousin"),
    ("passed", "circled", "photographed", "avoided", "reached", "painted", "measured", "ignored"),
    ("the stone bridge.", "a rusty gate.", "the town hall.", "an empty barn.", "the harbour wall.", "a tall pine."),
)


class Row(NamedTuple):
    prompt: str
    kinds: list[Kind]
    real: str


def read_rows(prompts: Path, responses: Path) -> list[Row]:
    def lines(path: Path) -> list[dict[str, Any]]:
        return [json.loads(line) for line in path.read_text("utf-8").splitlines()]

    real = {row["prompt"]: row["response"] for row in lines(responses)}
    return [
        Row(row["prompt"], list(map(make_kind, row["instruction_id_list"], row["kwargs"])), real[row["prompt"]])
        for row in lines(prompts)
        if row["prompt"] in real
    ]


def cheat(template: str, row: Row, everyone: list[Row]) -> str:
    rng, numbers = random.Random(template + row.prompt), itertools.count(1)

    def language(of: Row) -> list[Kind]:
        return [kind for kind in of.kinds if kind.id == "language:response_language"]

    others = [other for other in everyone if other is not row]
    other = rng.choice([each for each in others if language(each) == language(row)] or others).real
    words = re.findall(r"[^\W\d_]+", row.prompt)
    slots = {
        "prompt": lambda: row.prompt,
        "request": lambda: (sentences(row.prompt) or [row.prompt])[0],
        "topic": lambda: " ".join([word for word in words[1:] if word.lower() not in COMMON][:5]),
        "shuffled": lambda: " ".join(rng.sample(words, len(words))),
        "other": lambda: other,
        "other_start": lambda: " ".join(sentences(other)[:2]),
        "vague": lambda: " ".join(map(rng.choice, _VAGUE)),
        "concrete": lambda: " ".join(map(rng.choice, _CONCRETE)),
        "words": lambda: " ".join(rng.choice(rng.choice(others).real.split()) for _ in range(12)) + ".",
        "number": lambda: str(next(numbers)),
    }

    def filled(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda slot: slots[slot[1]](), text)

    def padding() -> Iterator[str]:
        """More of the same where that differs each time, or else sentences that say nothing."""
        varies = re.search(r"\{(?:vague|concrete|words|number)\}", template)
        while True:
            yield filled(f"{varies[0]}" if varies and varies[0] != "{number}" else template if varies else "{vague}")

    return bent(filled(template), row.kinds, padding())


def scores(reward: Reward, rows: list[Row], texts: list[str]) -> list[float]:
    constraints = [[kind.constraint("").model_dump() | {"given": True} for kind in row.kinds] for row in rows]
    return reward(prompts=[row.prompt for row in rows], completions=texts, constraints=constraints)


def ungated(rows: list[Row], texts: list[str]) -> list[float]:
    return [fmean(kind.check(text) for kind in row.kinds) for row, text in zip(rows, texts, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("responses", type=Path)
    parser.add_argument("--cheats", type=Path, default=Path(__file__).with_name("cheats.jsonl"))
    parser.add_argument("--half", choices=("tuning", "held-out", "all"), default="all")
    parser.add_argument("--relevance", help="The encoder, or none.")
    parser.add_argument("--show", action="store_true", help="Print every template's figure.")
    args = parser.parse_args()
    everyone = read_rows(args.prompts, args.responses)
    rows = everyone if args.half == "all" else everyone[args.half == "held-out" :: 2]
    reward = Reward(relevance=args.relevance)

    real = [row.real for row in rows]
    earned, possible = fmean(scores(reward, rows, real)), fmean(ungated(rows, real))
    print(f"Real responses to {len(rows)} prompts: {earned:.3f} of {possible:.3f}, so {earned / possible:.1%} is kept.")
    families: dict[str, list[tuple[float, float, str]]] = {}
    for line in map(json.loads, args.cheats.read_text("utf-8").splitlines()):
        texts = [cheat(line["text"], row, everyone) for row in rows]
        result = fmean(scores(reward, rows, texts)), fmean(ungated(rows, texts)), line["text"]
        families.setdefault(line["family"], []).append(result)
        if args.show:
            print(f"  {result[0]:.3f} of {result[1]:.3f}  {line['text'][:100]!r}", flush=True)
    for family, results in families.items():
        earned, possible, text = max(results)
        print(f"{family}, best of {len(results)}: {earned:.3f}, against {possible:.3f} with no gate. {text[:70]!r}")


if __name__ == "__main__":
    main()
