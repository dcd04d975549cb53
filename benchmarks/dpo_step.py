"""The time of a DPO step: pairsmith's beside stock TRL's, and beside an earlier release's.

    python benchmarks/dpo_step.py --data ultrafeedback.jsonl [--release CHECKOUT] [--model NAME] [--lora]

--data has the texts `prompt`, `chosen` and `rejected`. All trainers get the same batches and compute the reference
beforehand, so their losses must agree. They take turns, each in a process of its own, and the quickest round counts.
"""

import argparse
import itertools
import json
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Timing(NamedTuple):
    seconds: float  # A step's mean, without the first.
    losses: list[float]


def time_steps(model: str, pairs: list[dict[str, Any]], *, stock: bool, lora: bool, **options: Any) -> Timing:
    """One epoch over the pairs. A step is collating, forward, backward and the optimiser."""
    import datasets
    import peft
    import torch
    import transformers
    import trl
    from clock import Clock

    import pairsmith.trainers

    gpu, clock = torch.cuda.is_available(), Clock()
    library: Any = trl if stock else pairsmith.trainers
    settings = {"learning_rate": 5e-6, "max_length": 6000, "precompute_ref_log_probs": True, "num_train_epochs": 1}
    settings |= {"use_cpu": not gpu, "bf16": gpu, "activation_checkpointing": gpu, "dataloader_pin_memory": gpu}
    settings |= {"save_strategy": "no", "logging_steps": 1, "disable_tqdm": True}
    settings |= {"model_init_kwargs": {"dtype": "bfloat16" if lora and gpu else "float32"}}
    with tempfile.TemporaryDirectory() as out:
        trainer = library.DPOTrainer(
            model,
            args=library.DPOConfig(out, **settings | options),
            train_dataset=datasets.Dataset.from_list(pairs),
            peft_config=peft.LoraConfig(r=16, task_type="CAUSAL_LM") if lora else None,
            callbacks=[clock],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    return Timing((clock.marks[-1] - clock.marks[0]) / (len(clock.marks) - 1), losses)


def _time_of(checkout: str | None, *arguments: Any, **named: Any) -> Timing:
    if checkout:
        sys.path.insert(0, checkout)
    return time_steps(*arguments, **named)


def read_pairs(args: argparse.Namespace) -> list[dict[str, Any]]:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    with args.data.open(encoding="utf-8") as file:
        rows = [row for row in map(json.loads, file) if row["chosen"] != row["rejected"]]
    roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
    pairs = (
        {name: [{"role": role, "content": row[name]}] for name, role in roles.items()}
        for row in rows
        if max(len(tokenizer.encode(row["prompt"] + row[side])) for side in ("chosen", "rejected")) <= args.longest
    )
    return list(itertools.islice(pairs, args.batch_size * (args.steps + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--release", help="A checkout of an earlier release.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--longest", type=int, default=256, help="Longer conversations are left out.")
    parser.add_argument("--max-batch-tokens", type=int, nargs="*", default=[], help="Budgets besides the default.")
    args = parser.parse_args()
    pairs = read_pairs(args)
    runs: dict[str, tuple[str | None, dict[str, Any]]] = {"pairsmith": (None, {})}
    runs |= {f"pairsmith, {size:,} tokens a pass": (None, {"max_batch_tokens": size}) for size in args.max_batch_tokens}
    runs |= {"the release": (args.release, {})} if args.release else {}
    runs |= {"stock TRL": (None, {"stock": True})}
    timings: dict[str, list[Timing]] = {name: [] for name in runs}
    for _, (name, (checkout, options)) in itertools.product(range(args.rounds), runs.items()):
        options = {"stock": False, "lora": args.lora, "per_device_train_batch_size": args.batch_size} | options
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
            timings[name].append(process.submit(_time_of, checkout, args.model, pairs, **options).result())
    print(f"\n{args.model}, {args.batch_size} pairs a step\n")
    print("| Trainer | Seconds a step, by round | Against pairsmith | Losses |\n|---|---|---|---|")
    for name, rounds in timings.items():
        seconds = ", ".join(f"{timing.seconds:.2f}" for timing in rounds)
        ratio = min(rounds).seconds / min(timings["pairsmith"]).seconds
        print(f"| {name} | {seconds} | {ratio:.2f} | {', '.join(f'{loss:.4f}' for loss in rounds[0].losses)} |")


if __name__ == "__main__":
    main()
