"""MAPL's inter-sample term with and without a gradient through the original pair's margin.

    python benchmarks/mapl_inter.py --data ultrafeedback.jsonl --out runs/mapl-inter

--data has the texts `prompt`, `chosen` and `rejected`. Its shortest pairs are built into MAPL rows, and the same model
is trained on them once in each form.
"""

import argparse
import json
from pathlib import Path

from experiment import SMALL, table
from inputs import write_rows

import pairsmith
from pairsmith.trainers import train

TERMS = ("pref", "inter", "intra")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=160)
    parser.add_argument("--learning-rate", type=float, default=2e-5)
    args = parser.parse_args()
    with args.data.open(encoding="utf-8") as file:
        pairs = sorted(map(json.loads, file), key=lambda row: len(row["prompt"] + row["chosen"] + row["rejected"]))
    args.out.mkdir(parents=True, exist_ok=True)
    source = write_rows(args.out / "pairs.jsonl", pairs[: args.pairs])
    pairsmith.build("mapl", args.out / "data", input=source, settings={"test_share": 0.3})
    rows = []
    for name, detach in (("m(x) trained", False), ("m(x) detached", True)):
        options = {"learning_rate": args.learning_rate, "num_train_epochs": 1, "save_strategy": "no"}
        # Both runs use one folder, so that the second finds the reference's log-probabilities there.
        out = train("mapl", args.out / "data", SMALL, args.out / "model", inter_detach=detach, **options)
        found = json.loads((out / "eval_results.json").read_text(encoding="utf-8"))
        cells = [f"{found[f'eval_accuracies/{term}']:.0%}, {found[f'eval_margins/{term}']:+.3f}" for term in TERMS]
        rows.append([name, *cells])
    print(table(["Form", *(f"L_{term}: accuracy, margin" for term in TERMS)], rows))


if __name__ == "__main__":
    main()
