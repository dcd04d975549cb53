"""Every trainer and `local:` on one GPU, in bf16, on randomly initialised models of real shapes.

    python benchmarks/gpu.py [--only PATTERN ...] [--json FILE] [--toy]

It downloads nothing, needs no vLLM, and writes about 20 GB to a temporary folder. The 0.5B model is trained in full
and the 7B one with LoRA. Each part prints a line of its own, and one that fails does not stop the others: the exit
status is then 1. With --toy, the models have two small layers and a CPU will do.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

METHODS = ("sft", "dpo", "iopo", "mapl", "mapl-reward", "grpo", "hipo", "hair")


class Part(NamedTuple):
    name: str
    function: str  # In gpu_parts.py.
    arguments: dict[str, Any]


def parts(toy: bool) -> Iterator[Part]:
    for size, lora in (("0.5B", False), ("7B", True)):
        model = {"shape": "toy" if toy else size, "lora": lora}
        for method in METHODS:
            yield Part(f"{size} train {method}", "train_briefly", {**model, "method": method})
        yield Part(f"{size} packed against plain", "packed_against_plain", model)
        yield Part(f"{size} DPO step", "dpo_step_beside_trl", model)
        yield Part(f"{size} local: speed", "local_beside_generate", model)
        yield Part(f"{size} local: on the trained model", "local_on_trained", model)
    iopo = {**model, "method": "iopo"}
    yield Part("7B train iopo, rows at --max-length", "train_briefly", {**iopo, "lengths": (2000, 4000), "steps": 1})
    yield Part("7B train iopo, held to 24 GB", "train_briefly", {**iopo, "gigabytes": 24})
    yield Part("7B train iopo, 4-bit", "train_briefly", {**iopo, "load_in_4bit": True})


def run_part(part: Part, folder: Path) -> dict[str, Any]:
    """In the worker process. What the libraries print is kept for a part that fails."""
    log = folder / "log.txt"
    with log.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file), contextlib.redirect_stderr(file):
        try:
            import gpu_parts

            return gpu_parts.run(part.function, folder, **part.arguments)
        except Exception as error:
            traceback.print_exc()
            failure = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return {"failed": failure, "log": log.read_text(encoding="utf-8")[-6000:]}


def results(chosen: list[Part], folder: Path) -> Iterator[dict[str, Any]]:
    """A failure can leave CUDA unusable, so the part after it gets a new process."""
    waiting = list(chosen)
    while waiting:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as worker:
            result: dict[str, Any] = {}
            while waiting and "failed" not in result:
                part, start = waiting.pop(0), time.perf_counter()
                job = worker.submit(run_part, part, folder)
                result = {"failed": repr(job.exception())} if job.exception() else job.result()
                yield {"part": part.name, "seconds": round(time.perf_counter() - start), **result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="Such as '7B train *'.")
    parser.add_argument("--json", type=Path, help="Also write the results to this file.")
    parser.add_argument("--toy", action="store_true")
    args = parser.parse_args()
    chosen = [part for part in parts(args.toy) if any(fnmatch(part.name, pattern) for pattern in args.only)]
    if not chosen:
        parser.error(f"no part has such a name. They are: {'; '.join(part.name for part in parts(args.toy))}")
    done, start = [], time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_DATASETS_CACHE=f"{folder}/datasets")
        for result in results([Part("machine", "machine", {"toy": args.toy}), *chosen], Path(folder)):
            done.append(result)
            figures = (f"{name} {value}" for name, value in result.items() if name not in ("part", "seconds", "log"))
            print(f"{result['part']} ({result['seconds']} s): {'; '.join(figures)}", flush=True)
            if args.json:
                args.json.write_text(json.dumps({"format": 1, "parts": done}, indent=2), encoding="utf-8")
            if result["part"] == "machine" and "failed" in result:
                break
    failed = [result["part"] for result in done if "failed" in result]
    print(f"{len(done) - len(failed)} of {len(done)} parts passed in {time.perf_counter() - start:.0f} s.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
