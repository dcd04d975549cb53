"""Does HIPO raise compliance with the system prompt? Builds data, trains on it, and measures before and after.

    python benchmarks/hipo.py --preset cpu --out runs/hipo
    python benchmarks/hipo.py --preset paper --out runs/hipo --input SYSTEMCHECK --judge SPEC

Test rows have other seeds than the training rows, and with code constraints other wordings too.
"""

import argparse
from pathlib import Path
from typing import Any

from experiment import SMALL, gain, is_trained, online_parser_for, report, table
from inputs import read_seeds, write_rows

import pairsmith
from pairsmith.evals import compare, evaluate
from pairsmith.trainers import train

OWN_KINDS = [str(Path(__file__).with_name("online_kinds.py"))]
KINDS = ["benchmark:*", "punctuation:no_comma", "keywords:existence"]
PRESETS: dict[str, dict[str, Any]] = {
    "cpu": {
        "model": SMALL,
        "build": {"kinds.only": KINDS, "test_share": 0.5, "clean.duplicates": "exact", "limit": 110},
        "train": {"max_steps": 40, "learning_rate": 2e-5, "max_completion_length": 28, "kinds": OWN_KINDS},
    },
    # The trainer's defaults are the paper's. It has 1,800 rows to train on and 200 to test on.
    "paper": {
        "model": "Qwen/Qwen3-1.7B",
        "build": {"rows": 2000, "shuffle": True, "test_share": 0.1, "constraints": "model"},
        "train": {"max_completion_length": 256, "dtype": "bfloat16"},
    },
}
METRICS = {"system_compliance": "compliance", "user_utility": "utility", "hollow": "says nothing"}


def measure(args: argparse.Namespace) -> str:
    preset, data, trained = PRESETS[args.preset], args.out / "data", args.out / args.variant
    model, options = args.model or preset["model"], preset["train"] | {"variant": args.variant} | dict(args.set)
    judge = {"judge": args.judge, "judge_base_url": args.judge_base_url}
    teacher = {"model": args.judge, "base_url": args.judge_base_url} if args.preset == "paper" else {}
    own = ({"system": "You are a helpful guide.", "user": seed["prompt"]} for seed in read_seeds(None))
    source = args.input or write_rows(args.out / "input.jsonl", own)
    kinds = {"kinds.files": options.get("kinds", [])}
    pairsmith.build("hipo", data, input=source, settings=preset["build"] | kinds | {"hipo.responses": False}, **teacher)
    if not is_trained(trained, options):
        train("hipo", data, model, trained, **options, **judge)

    settings = {"model.max_tokens": options["max_completion_length"], "model.thinking": False} | kinds
    folders = args.out / "eval-untrained", args.out / f"eval-{args.variant}"
    for weights, folder in zip((model, trained), folders, strict=True):
        evaluate("hierarchy", data=data, model=f"local:{weights}", out=folder, settings=settings, **judge)
    rows = [
        [split, label, changes[name].a.percent(), changes[name].b.percent(), gain(changes[name])]
        for split, changes in compare(*folders).groups["split"].items()
        for name, label in METRICS.items()
        if name in changes
    ]
    return table(["Split", "Measure", "Before", "After", "Change"], rows)


def main() -> None:
    parser = online_parser_for(__doc__)
    args = parser.parse_args()
    if args.preset == "paper" and not (args.input and args.judge):
        parser.error("the paper preset needs --input and --judge")
    report(parser, args.out / f"{args.variant}.md", lambda: measure(args))


if __name__ == "__main__":
    main()
