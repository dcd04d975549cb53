"""examples/chain.py beside a bare SDK loop, and beside other tools where they are installed.

python benchmarks/speed.py [--peers FOLDER]

FOLDER holds one virtual environment for each peer, named curator, data_designer or distilabel; the scripts in
benchmarks/peers say what to install in each.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import Cost, Simulator, chain_command, measure, serving, start

PEERS = Path(__file__).parent / "peers"
CONCURRENCY = 256
FEW = 100
UNITS = ("{:.1f} s", "{:.2f} ms", "{:.0f} MB")

Tool = Callable[[str, int, int, Path], list[object]]
Trial = tuple[float, float, float]


def script(python: Path | str, name: str) -> Tool:
    return lambda url, rows, concurrency, folder: [python, PEERS / f"{name}_chain.py", url, rows, concurrency, folder]


def run(tool: Tool, rows: int, latency: float) -> Cost:
    with tempfile.TemporaryDirectory() as folder, serving(Simulator(CONCURRENCY, latency)) as url:
        return measure(tool(url, rows, CONCURRENCY, Path(folder)), Path(folder) / "log", patience=60 + rows / 20)


def trial(tool: Tool, rows: int, cpu_rows: int) -> Trial:
    """Wall time, CPU per request and memory. Taking away a short run leaves the start-up out of the CPU time."""
    slow = run(tool, rows, 0.5)
    cpu = run(tool, cpu_rows, 0).cpu - run(tool, FEW, 0).cpu
    return slow.wall, 1000 * cpu / (3 * (cpu_rows - FEW)), slow.megabytes


def repeated_after_kill(tool: Tool, rows: int) -> str:
    """Requests sent beyond those needed, when a run is killed halfway and then run again."""
    simulator = Simulator(CONCURRENCY, 0.1)
    with tempfile.TemporaryDirectory() as folder, serving(simulator) as url:
        command = tool(url, rows, CONCURRENCY, Path(folder))
        process = start(command, stderr=subprocess.DEVNULL)
        while simulator.requests < 3 * rows // 2 and process.poll() is None:
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        try:
            measure(command, Path(folder) / "log", patience=60)
        except TimeoutError:
            return "not finished in 60 s"
    return f"{simulator.requests - 3 * rows:,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--rows", type=int, default=3000, help="for wall time, at a median latency of 500 ms")
    parser.add_argument("--cpu-rows", type=int, default=4100, help="for CPU time, with no latency")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-repeats", type=int, default=3)
    args = parser.parse_args()
    tools = {"bare": script(sys.executable, "bare"), "pairsmith": chain_command}
    repeats = dict.fromkeys(tools, args.repeats)
    for name in ("curator", "data_designer", "distilabel"):
        if args.peers and (python := args.peers / name / "bin" / "python").exists():
            tools[name], repeats[name] = script(python, name), args.peer_repeats

    trials: dict[str, list[Trial]] = {name: [] for name in tools}
    for number in range(max(repeats.values())):  # In turn, so that a machine's slow minutes fall on all alike.
        for name in (name for name in tools if number < repeats[name]):
            try:
                trials[name].append(trial(tools[name], args.rows, args.cpu_rows))
            except TimeoutError:
                print(f"{name} hung, so this trial is left out.", file=sys.stderr, flush=True)
                continue
            print(f"{name}: {', '.join(map(str.format, UNITS, trials[name][-1]))}", file=sys.stderr, flush=True)
    medians = {name: [statistics.median(column) for column in zip(*trials[name], strict=True)] for name in tools}
    print("| Tool | Wall time | CPU per request | Memory | Repeated after a kill |\n|---|--:|--:|--:|--:|")
    for name in filter(trials.get, tools):
        figures = zip(medians[name], medians["bare"], UNITS, strict=True)
        cells = [f"{value / floor:.2f}× ({unit.format(value)})" for value, floor, unit in figures]
        print(f"| {name} | {' | '.join(cells)} | {repeated_after_kill(tools[name], 1000)} |", flush=True)


if __name__ == "__main__":
    main()
