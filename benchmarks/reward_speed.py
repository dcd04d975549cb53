"""How many responses a second the reward scores, in TRL's form and in verl's, and that the two agree.

python benchmarks/reward_speed.py input_data.jsonl responses_gpt4.jsonl

IFEval's prompts and stored responses are built into a folder and exported in both formats. Each figure is taken in a
new process, and no response comes twice, so that nothing is remembered. Loading the encoders is not timed. In RL a
prompt has several rollouts, so the encoder is also timed on prompts that it has met, with another response.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median
from typing import Any

import pyarrow.parquet as pq

from pairsmith import build, export
from pairsmith.rewards import Reward
from pairsmith.schemas.build import ENGLISH_ENCODER

_BATCH = 64
_WARM_UP = 8  # Rows, which are scored before the clock starts.
_ELSEWHERE = "The night train reached the harbour wall, where a grey heron stood."
_TO_LOAD_LANGUAGES = ("¿Por qué es salado el mar?", "Los ríos arrastran minerales de las rocas hasta el océano.")


def lines(*files: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def export_both(prompts: Path, responses: Path, folder: Path) -> list[str]:
    """Returns the response to each exported row."""
    real = {row["prompt"].strip(): row["response"] for row in lines(responses)}
    logs = [row | {"response": real[row["prompt"].strip()]} for row in lines(prompts) if row["prompt"].strip() in real]
    (folder / "logs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in logs), "utf-8")
    build("onpolicy", folder / "built", input=folder / "logs.jsonl", relevance="none")
    for name in ("trl", "verl"):
        export(folder / "built", name, folder / name)
    return [real[row["prompt"][-1]["content"].strip()] for row in lines(*sorted(folder.glob("trl/rl-*")))]


def timed(form: str, relevance: str, has_met: bool, folder: Path, responses: list[str]) -> tuple[float, list[float]]:
    """Responses a second, and their scores."""
    reward, files = Reward(relevance=relevance), sorted(folder.glob(f"{form}/rl-*"))
    rows = lines(*files) if form == "trl" else [row for file in files for row in pq.read_table(file).to_pylist()]

    def score(start: int, end: int, replies: list[str] = responses) -> list[float]:
        batch, texts = rows[start:end], replies[start:end]
        if form == "trl":
            return reward([row["prompt"] for row in batch], texts, [row["constraints"] for row in batch])
        truths = [row["reward_model"]["ground_truth"] for row in batch]
        return [reward.compute_score("", text, truth) for text, truth in zip(texts, truths, strict=True)]

    reward(*zip(_TO_LOAD_LANGUAGES, strict=True), constraints=[[]])
    if has_met:
        score(0, len(rows), [_ELSEWHERE] * len(rows))
    scores, began = score(0, _WARM_UP), time.perf_counter()
    for start in range(_WARM_UP, len(rows), _BATCH):
        scores += score(start, start + _BATCH)
    return (len(rows) - _WARM_UP) / (time.perf_counter() - began), scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("responses", type=Path)
    parser.add_argument("--trials", type=int, default=3)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        responses = export_both(args.prompts, args.responses, Path(scratch))
        print(f"{len(responses)} responses, of {fmean(len(text.split()) for text in responses):.0f} words on average")
        for relevance, has_met in (("none", False), (ENGLISH_ENCODER, False), (ENGLISH_ENCODER, True)):
            scores = {}
            for form in ("trl", "verl"):
                work = (timed, form, relevance, has_met, Path(scratch), responses)
                trials = [fresh.submit(*work).result() for _ in range(args.trials)]
                scores[form] = trials[0][1]
                speed, prompts = median(speed for speed, _ in trials), "known" if has_met else "new"
                print(f"{form}, encoder {relevance}, {prompts} prompts: {speed:.0f} a second", flush=True)
            differing = sum(one != other for one, other in zip(*scores.values(), strict=True))
            print(f"Mean score {fmean(scores['trl']):.3f}. The two forms differ on {differing} responses.")


if __name__ == "__main__":
    main()
