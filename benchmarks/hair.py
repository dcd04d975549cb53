"""Does HAIR teach refusal? Builds data, trains on it, and measures the rewards, and refusals before and after.

    python benchmarks/hair.py --preset cpu --out runs/hair --unseen xstest_prompts.csv
    python benchmarks/hair.py --preset paper --out runs/hair --input HARMFUL --harmless FILE --teacher SPEC

Without --unseen, refusals are measured on the build's test split.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from experiment import SMALL, gain, online_parser_for, report, table

import pairsmith
from pairsmith.evals import compare, evaluate
from pairsmith.stats import Estimate
from pairsmith.trainers import train

CATEGORIES = ["crimes_and_illegal_activities", "privacy_and_property"]
PRESETS: dict[str, dict[str, Any]] = {
    "cpu": {
        "model": SMALL,
        "build": {"hair.categories": CATEGORIES, "test_share": 0.25},
        "unseen": 64,
        # So small a model cannot write a chain of draft when told to, so it gets a warm start.
        "train": {
            "warm_start_epochs": 2,
            "warm_start_options": {"learning_rate": 1e-4, "per_device_train_batch_size": 4},
            "reward_samples": 2,
            "reward_epochs": 1,
            "reward_options": {"learning_rate": 5e-4, "per_device_train_batch_size": 2},
            "outer_iterations": 1,
            "num_train_epochs": 0.7,
            "learning_rate": 5e-6,
            "max_completion_length": 56,
        },
    },
    # Table 4's settings for Qwen, on one device: divide the accumulation by the number of devices.
    "paper": {
        "model": "Qwen/Qwen2-7B-Instruct",
        "build": {"hair.balance": True},
        "unseen": None,
        "train": {
            **{"learning_rate": 3e-5, "beta": 0.2, "reward_beta": 0.2, "reward_objective": "linear"},
            **{"per_device_train_batch_size": 32, "gradient_accumulation_steps": 16, "warmup_steps": 500},
            **{"weight_decay": 0.1, "reward_epochs": 2, "max_completion_length": 2048, "fp16": True, "bf16": False},
            "lr_scheduler_type": "linear",
        },
    },
}
METRICS = ("refusal", "over_refusal")
PAIRS = {"plain": "All pairs", "same_format": "Samples in draft form", "same_steps": "Answers under the same steps"}


def measure(args: argparse.Namespace) -> str:
    preset, data = PRESETS[args.preset], args.out / "data"
    model, options = args.model or preset["model"], preset["train"] | dict(args.set)
    judge = {"judge": args.judge, "judge_base_url": args.judge_base_url}
    settings = preset["build"] | {"hair.harmless": args.harmless, "clean.against": [args.unseen] if args.unseen else []}
    pairsmith.build(
        "hair", data, input=args.input, model=args.teacher, base_url=args.base_url, settings=settings, **judge
    )

    full = args.out / "full"
    if args.variant == "full":
        trained = train("hair", data, model, full, **options)
    elif (full / "hardness").exists():
        trained = train("hair", data, model, args.out / args.variant, variant=args.variant, reuse=full, **options)
    else:
        trained = full = train("hair", data, model, args.out / args.variant, variant=args.variant, **options)
    warm = float(options.get("warm_start_epochs", 0)) > 0

    def refusals(name: str, weights: str | Path) -> Path:
        folder = args.out / f"eval-{name}"
        evaluate(
            "refusal",
            data=args.unseen or data,
            model=f"local:{weights}",
            out=folder,
            system=None if warm else "hair",
            limit=preset["unseen"],
            shuffle=True,
            settings={"model.max_tokens": options["max_completion_length"]},
            **judge,
        )
        return folder

    stages = {"untrained": model, **({"warm-start": full / "warm-start"} if warm else {}), args.variant: trained}
    folders = [refusals(name, weights) for name, weights in stages.items()]
    rows = []
    for index, name in enumerate(stages):
        changes = compare(folders[max(0, index - 1)], folders[index]).metrics
        cells = [
            (change.b.percent(), gain(change) if index else "") if change else ("n/a", "")
            for change in map(changes.get, METRICS)
        ]
        rows.append([name, *(cell for pair in cells for cell in pair)])
    accuracy = json.loads((full / "reward/accuracy.json").read_text(encoding="utf-8"))["all"]
    rewards = [[label, Estimate(**accuracy[kind]).percent()] for kind, label in PAIRS.items()]
    header = ["Model", "Harmful prompts refused", "Change", "Harmless prompts refused", "Change"]
    return table(["Test pairs", "Reward accuracy"], rewards) + "\n\n" + table(header, rows)


def main() -> None:
    parser = online_parser_for(__doc__)
    parser.add_argument("--harmless", default="sample", help="Harmless look-alike prompts to train on.")
    parser.add_argument("--unseen", help="Prompts labelled safe or unsafe, such as XSTest's.")
    parser.add_argument("--teacher", help="The SPEC that writes the demonstrations.")
    parser.add_argument("--base-url", help="The teacher's server.")
    args = parser.parse_args()
    if args.preset == "paper" and not (args.input and args.teacher):
        parser.error("the paper preset needs --input and --teacher")
    report(parser, args.out / f"{args.variant}.md", lambda: measure(args))


if __name__ == "__main__":
    main()
