"""CPU time and peak memory as the input grows.

python benchmarks/scale.py chain               5,000 and 50,000 rows
python benchmarks/scale.py iopo                120,000 seeds against a scripted teacher, then the audit
python benchmarks/scale.py mapl --pairs FILE   60,000 pairs, made by numbering the prompts of a JSONL file of pairs
"""

import argparse
import itertools
import json
import random
import statistics
import tempfile
from pathlib import Path

from harness import PAIRSMITH, Cost, Simulator, chain_command, measure, serving
from inputs import write_rows

from pairsmith.schemas.manifest import Manifest
from tests.teacher import teacher, token


def show(what: str, cost: Cost) -> None:
    print(f"{what}: {cost.wall:.0f} s, {cost.cpu:.1f} s of CPU, {cost.megabytes:.0f} MB", flush=True)


def chain(args: argparse.Namespace, folder: Path) -> None:
    medians = []
    for rows in ((args.rows or 50_000) // 10, args.rows or 50_000):
        trials = []
        for _ in range(args.repeats):
            with tempfile.TemporaryDirectory(dir=folder) as work, serving(Simulator()) as url:
                trials.append(measure(chain_command(url, rows, 256, Path(work)), folder / "log"))
        medians.append(Cost(*map(statistics.median, zip(*trials, strict=True))))
        show(f"{rows:,} rows", medians[-1])
    print(
        f"CPU grew {medians[1].cpu / medians[0].cpu:.1f} times, memory "
        f"{medians[1].megabytes / medians[0].megabytes:.2f} times"
    )


def iopo(args: argparse.Namespace, folder: Path) -> None:
    rows, rng = args.rows or 120_000, random.Random(0)
    words = [token(number)[2:] for number in range(5000)]
    seeds = ({"instruction": f"Describe the river of {' '.join(rng.sample(words, 12))}."} for _ in range(rows))
    source, out = write_rows(folder / "in.jsonl", seeds), folder / "out"
    with serving(teacher) as url:
        model = ["--model", "openai:scripted", "--base-url", url, "--concurrency", 256]
        command = [*PAIRSMITH, "build", "iopo", "--input", source, "--out", out, "--constraints", args.constraints]
        show(f"{rows:,} seeds", measure([*command, *model], folder / "log"))
    manifest = Manifest.read(out)
    kept = ", ".join(f"{config.rows:,} {name}" for name, config in manifest.configs.items())
    print(f"{manifest.tokens.requests:,} requests gave {kept} rows: {manifest.requests_per_kept_row:.1f} a quadruple")
    print(f"The report has {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
    show("audit", measure([*PAIRSMITH, "audit", out], folder / "log"))


def mapl(args: argparse.Namespace, folder: Path) -> None:
    rows = args.rows or 60_000
    pairs = itertools.cycle(map(json.loads, args.pairs.read_text("utf-8").splitlines()))
    numbered = (
        pair | {"prompt": f"({number}) {pair['prompt']}"} for number, pair in zip(range(rows), pairs, strict=False)
    )
    source = write_rows(folder / "in.jsonl", numbered)
    cost = measure([*PAIRSMITH, "build", "mapl", "--input", source, "--out", folder / "out"], folder / "log")
    show(f"{rows:,} pairs at {rows / cost.wall:.0f} a second", cost)
    print((folder / "log").read_text().partition("stage ")[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", choices=("chain", "iopo", "mapl"))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--repeats", type=int, default=3, help="for chain")
    parser.add_argument("--constraints", default="model", help="for iopo")
    parser.add_argument("--pairs", type=Path, help="for mapl")
    args = parser.parse_args()
    if args.recipe == "mapl" and not args.pairs:
        parser.error("mapl needs --pairs")
    with tempfile.TemporaryDirectory() as folder:
        {"chain": chain, "iopo": iopo, "mapl": mapl}[args.recipe](args, Path(folder))


if __name__ == "__main__":
    main()
