"""Does a model learn to follow constraints? Builds data, trains SFT, DPO, IOPO and MAPL on it, and measures each.

    python benchmarks/learning.py --preset cpu --out runs/learning
    python benchmarks/learning.py --preset paper --out runs/learning --input SEEDS --teacher SPEC

Seeds are split three ways. Training sees `train`. `--on dev` measures on other seeds in the training wordings: tune
with that and --set. The reported figures are on `test`: other seeds again, in wordings that training never saw.
Finished steps are kept in --out, so the same command continues a stopped run.
"""

import argparse
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import datasets
from experiment import SMALL, gain, parser_for, report, table
from inputs import read_seeds, write_rows

import pairsmith
from pairsmith.errors import UsageError
from pairsmith.evals import compare, evaluate
from pairsmith.schemas.base import digest
from pairsmith.trainers import train

FORMAT = 1
METHODS = ("sft", "dpo", "iopo", "mapl")


@dataclass
class Preset:
    model: str
    seeds: dict[str, int]
    build: dict[str, Any]
    max_tokens: int
    shared: dict[str, Any]
    methods: dict[str, dict[str, Any]]
    mapl: dict[str, Any] = field(default_factory=dict)  # Settings of its build.


# Those that code can safely edit a one-sentence answer to meet. So small a teacher meets hardly any by itself.
KINDS = ["startend:start_phrase", "startend:end_checker", "startend:quotation", "change_case:english_lowercase"]
PRESETS = {
    "cpu": Preset(
        model=SMALL,
        seeds={"test": 160, "dev": 72, "train": 140},
        build={
            **{"kinds.only": KINDS, "trace.constraint_counts": {1: 1}, "model.max_tokens": 32, "attempts": 2},
            "trace.revise": False,
            "clean.duplicates": "exact",  # The seeds share three questions.
        },
        max_tokens=48,
        shared={"num_train_epochs": 1, "per_device_train_batch_size": 8, "save_strategy": "no"},
        methods={
            "sft": {"learning_rate": 1e-4},
            "dpo": {"learning_rate": 2e-5, "variant": "plain", "per_device_train_batch_size": 4, "max_steps": 16},
            "iopo": {"learning_rate": 5e-5, "nll_weight": 1.0, "per_device_train_batch_size": 4},
            "mapl": {"learning_rate": 2e-5, "per_device_train_batch_size": 4, "max_steps": 16},
        },
        mapl={"clean.duplicates": "exact", "mapl.most_instructions": 1, "kinds.only": "*"},
    ),
    # The IOPO paper's settings, with LoRA as in its authors' config, for one GPU. MAPL takes DPO's.
    # Every method starts from the untrained model here, where the authors' config starts IOPO from an SFT model.
    "paper": Preset(
        model="Qwen/Qwen2-7B-Instruct",
        seeds={"test": 1000, "dev": 500, "train": 120_000},
        build={},
        max_tokens=2048,
        shared={
            **{"num_train_epochs": 3, "per_device_train_batch_size": 1, "gradient_accumulation_steps": 32},
            **{"max_length": 6000, "dtype": "bfloat16", "lora_target_modules": "all-linear", "merge": True},
        },
        methods={
            "sft": {"learning_rate": 1e-4, "variant": "plain"},
            "dpo": {"learning_rate": 5e-6, "beta": 0.1, "variant": "plain"},
            "iopo": {"learning_rate": 5e-6, "beta": 0.1},
            "mapl": {"learning_rate": 5e-6, "beta": 0.1},
        },
    ),
}


class Benchmark:
    def __init__(self, preset: Preset, args: argparse.Namespace) -> None:
        self.preset, self.args, self.out = preset, args, args.out

    def once(self, name: str, settings: object, step: Any) -> Path:
        """Run `step(folder)` unless it has finished with these settings, and note how long it took."""
        folder = self.out / f"{name}-{digest(repr(settings))[:6]}"
        stamp = folder.with_name(f"{folder.name}.json")
        if not stamp.exists():
            start = time.monotonic()
            step(folder)
            note = {"format": FORMAT, "settings": repr(settings), "seconds": round(time.monotonic() - start)}
            stamp.write_text(json.dumps(note), encoding="utf-8")
        return folder

    def data(self, part: str) -> Path:
        """`train` is an IOPO build. `dev` and `test` are TRACE builds, which have one prompt for each seed."""
        seeds, sizes = read_seeds(self.args.input), self.preset.seeds
        start = sum(sizes[name] for name in list(sizes)[: list(sizes).index(part)])
        # The split picks the wordings, and only `test` may see the held-out ones.
        rows = [seed | {"split": "test" if part == "test" else "train"} for seed in seeds[start : start + sizes[part]]]
        if not rows:
            raise UsageError(f"--input has {len(seeds)} seeds, and the test and dev parts alone take {start}.")
        teacher = self.args.teacher or f"local:{self.preset.model}"

        def build(folder: Path) -> None:
            recipe = "iopo" if part == "train" else "trace"
            options = {"model": teacher, "base_url": self.args.base_url, "settings": self.preset.build}
            pairsmith.build(
                recipe, out=folder, input=write_rows(folder.with_suffix(".jsonl"), rows), constraints="code", **options
            )

        return self.once(f"data-{part}", (digest(rows), teacher, self.preset.build), build)

    def mapl_data(self) -> Path:
        """MAPL starts from preference pairs: the ones that DPO trains on."""
        pairs = self.data("train")

        def build(folder: Path) -> None:
            rows = [row for row in datasets.load_dataset(str(pairs), "dpo")["train"] if row["source"] == "worsen"]
            sides = ({name: row[name] for name in ("prompt", "chosen", "rejected")} for row in rows)
            source = write_rows(folder.with_suffix(".jsonl"), sides)
            pairsmith.build("mapl", out=folder, input=source, settings=self.preset.mapl | {"test_share": 0})

        return self.once("data-mapl", (pairs.name, self.preset.mapl), build)

    def model(self, method: str) -> str:
        if method == "untrained":
            return self.preset.model
        data = self.mapl_data() if method == "mapl" else self.data("train")
        options = self.preset.shared | self.preset.methods[method] | dict(self.args.set)

        def fit(folder: Path) -> None:
            train(method, data, self.preset.model, folder, **options)

        return str(self.once(method, (data.name, self.preset.model, options), fit))

    def measure(self, method: str, bench: str) -> Path:
        data, model = self.data(self.args.on), self.model(method)
        options = {"split": "test" if self.args.on == "test" else "train"}
        if bench == "constraints":
            options |= {"subset": "sft", "settings": {"model.max_tokens": self.preset.max_tokens}}
        else:
            options |= {"subset": "dpo"}

        def run(folder: Path) -> None:
            evaluate(bench, data=data, model=f"local:{model}", out=folder, **options)

        return self.once(f"{self.args.on}-{bench}-{method}", (data.name, model, options), run)

    def table(self) -> str:
        rows = []
        for method in ("untrained", *self.args.methods):
            met, ranked = (
                compare(self.measure("untrained", bench), self.measure(method, bench)).metrics
                for bench in ("constraints", "preference")
            )
            passing, accuracy = (
                (change.b.percent(), "" if method == "untrained" else gain(change))
                for change in (met["prompt_pass"], ranked["accuracy"])
            )
            rows.append([method, *passing, f"{met['hollow'].b.value:.1%}", *accuracy])
        return table(["Model", "Meets its constraints", "Gain", "Says nothing", "Preference accuracy", "Gain"], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--teacher", help="The model that writes the data, as a SPEC. Default: the one being trained.")
    parser.add_argument("--base-url", help="The teacher's server.")
    parser.add_argument("--on", choices=["test", "dev"], default="test")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    args = parser.parse_args()
    if args.preset == "paper" and not (args.input and args.teacher):
        parser.error("the paper preset needs --input and --teacher")
    report(parser, args.out / f"{args.on}.md", lambda: Benchmark(PRESETS[args.preset], args).table())


if __name__ == "__main__":
    main()
