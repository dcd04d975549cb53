"""The log of a run and its plot, saved beside the model."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pairsmith.trainers.online.formulas import moving_average

LOG_FORMAT = 1
_SMOOTH_FROM = 30  # Steps.

_OUR_NAMES = {"frac_reward_zero_std": "groups/flat"}  # For what TRL logs itself.

_KL = {"KL to the reference": {"kl": "KL"}}
_SHARES = {
    "Shares of groups and rollouts": {
        "groups/flat": "flat groups",
        "completions/clipped_ratio": "cut short",
        "rollouts/hollow": "hollow",
        "rollouts/left_out": "left out",
    },
    "Shares of tokens and judgements": {"clip_ratio/region_mean": "clipped tokens", "judgements/failed": "failed"},
}
_PANELS = {
    "grpo": {
        "Reward": {"reward": "mean"},
        "Spread of the reward": {"reward_std": "standard deviation"},
        "Entropy of the policy": {"entropy": "entropy"},
        "Tokens in a rollout": {"completions/mean_length": "mean"},
        **_SHARES,
    },
    "hipo": {
        "Rewards": {"rewards/compliance/mean": "system compliance", "rewards/utility/mean": "user utility"},
        "Multiplier": {"multiplier": "multiplier"},
        **_KL,
        "Tokens in a rollout": {"completions/mean_length": "mean"},
        **_SHARES,
    },
    "hair": {
        "Shadow reward": {"rewards/shadow/mean": "rollouts", "rewards/demonstration": "demonstrations"},
        "Hardness": {"hardness/data": "data", "hardness/model": "model"},
        **_KL,
        "Likeness to the demonstrations": {"hardness/distance": "distance", "rollouts/draft_form": "in draft form"},
        **_SHARES,
    },
}


def save_log(out: Path, method: str, history: Sequence[dict[str, Any]], threshold: float | None = None) -> None:
    """Write training_log.json and training.png. A step that has `run` belongs to that one of HAIR's runs."""
    entries = ({_OUR_NAMES.get(name, name): value for name, value in entry.items()} for entry in history)
    steps = [entry for entry in entries if "groups/flat" in entry]
    if not steps:
        return
    log = {"format": LOG_FORMAT, "method": method, "threshold": threshold, "steps": steps}
    (out / "training_log.json").write_text(json.dumps(log), encoding="utf-8")
    _plot(log).savefig(out / "training.png", dpi=100)


def _plot(log: dict[str, Any]) -> Any:
    from matplotlib.figure import Figure  # Not pyplot, which would choose a backend for the user's process.
    from matplotlib.ticker import MaxNLocator

    steps = log["steps"]
    smooth = len(steps) >= _SMOOTH_FROM
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    figure.suptitle(log["method"].upper() + (": each step (faint) and its moving average" if smooth else ""))
    axes = figure.subplots(3, 2, sharex=True).flatten()
    runs = [None, *(step.get("run") for step in steps)]
    starts = [step for step, before in zip(steps, runs, strict=False) if step.get("run") != before]
    for axis, (title, lines) in zip(axes, _PANELS[log["method"]].items(), strict=True):
        axis.set_title(title, loc="left", fontsize=11)
        below = 0.18 if title in _SHARES else 0  # The bottom row has the step numbers under it.
        for number, (name, label) in enumerate(lines.items()):
            points = [(step["step"], step[name]) for step in steps if step.get(name) is not None]
            if not points:
                continue
            x, y = zip(*points, strict=True)
            if smooth and name != "multiplier":
                axis.plot(x, y, color=f"C{number}", alpha=0.2, linewidth=0.8)
                y = tuple(_smoothed(y))
            axis.plot(x, y, color=f"C{number}", label=label, marker="" if smooth else ".")
        if title == "Rewards":
            axis.axhline(log["threshold"], color="grey", linestyle="--", label="threshold")
        if title in ("Reward", "Rewards") or title in _SHARES:
            axis.set_ylim(-0.03, 1.03)
        for step in starts[1:]:
            axis.axvline(step["step"] - 0.5, color="grey", linewidth=0.5)
        if len(lines) > 1 and axis.get_legend_handles_labels()[0]:
            axis.legend(fontsize=8, ncols=4, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.02 - below))
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    for step in starts:
        place = {"transform": axes[2].get_xaxis_transform(), "rotation": 90, "va": "top", "fontsize": 6}
        axes[2].text(step["step"], 0.98, step["run"], color="grey", parse_math=False, **place)
    for axis in axes[-2:]:
        axis.set_xlabel("step")
    return figure


def _smoothed(values: Sequence[float]) -> list[float]:
    """A moving average that does not cling to its first value."""
    averages: list[float] = []
    for count, value in enumerate(values):
        decay = min(count / (count + 1), 1 - 1 / math.sqrt(len(values)))
        averages.append(moving_average(averages[-1] if averages else None, value, decay))
    return averages
