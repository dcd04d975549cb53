"""What HAIR and HIPO change in TRL's GRPO trainer: who scores the rollouts, and how scores become advantages."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from transformers import PreTrainedModel, TrainingArguments

from pairsmith.errors import RunStopped, UsageError
from pairsmith.trainers.online.processes import together
from pairsmith.trainers.online.rollout_trainer import RolloutTrainer

STATE_FILE = "pairsmith_online.json"
STATE_FORMAT = 1
_PATIENCE = 3  # Batches in a row without one usable judgement.

# What was measured of all processes' rollouts: a row for each prompt, and a column for each of its rollouts.
Table = dict[str, Tensor]


class OnlineTrainer(RolloutTrainer):
    """A method gives `_measure` and `_advantages`, and keeps what must survive a resume in `running`."""

    reward_names: Sequence[str]

    def __init__(
        self, model: str | PreTrainedModel, args: TrainingArguments, train_dataset: Dataset, **named: Any
    ) -> None:
        super().__init__(model, args, train_dataset, reward_funcs=self._measure, **named)
        self.reward_func_names = list(self.reward_names)
        self._lost_batches = 0

    def _measure(self, rows: list[Any], responses: list[str], lengths: list[int]) -> list[dict[str, float]]:
        """For each of this process's rollouts: its rewards, and the flags `failed`, `hollow` and `left_out`."""
        raise NotImplementedError

    def _advantages(self, table: Table) -> Tensor:
        raise NotImplementedError

    def rewards_of(self, rows: list[Any], prompts: list[Any], completions: list[Any], ids: list[list[int]]) -> Tensor:
        responses = self._answers.of([self._prompt(prompt) for prompt in prompts], ids)
        measured = together(lambda: self._measure(rows, responses, list(map(len, ids))))
        group = self.num_generations if self.model.training else self.num_generations_eval
        self._table: Table = {
            name: torch.tensor([rollout[name] for rollout in measured]).float().view(-1, group) for name in measured[0]
        }
        failed, hollow = self._table["failed"].bool(), self._table["hollow"].bool()
        self._warn_if_nothing_is_taught(bool(hollow.all()), "no rollout was an answer")
        if not hollow.all():
            self._lost_batches = self._lost_batches + 1 if (failed | hollow).all() else 0
        if self._lost_batches >= _PATIENCE:
            raise RunStopped(
                f"No judgement was usable in {_PATIENCE} batches in a row. Check that the judge answers in JSON "
                "within judge.max_tokens, or that the reward function returns numbers."
            )
        rewards = torch.stack([self._table[name].flatten() for name in self.reward_names], dim=1)
        return rewards.to(self.accelerator.device)

    def roll_out(self, rows: list[Any]) -> dict[str, Any]:
        batch = super().roll_out(rows)
        table, device = self._table, self.accelerator.device
        advantages = self._advantages(table)
        mine = slice(self.accelerator.process_index * len(rows), (self.accelerator.process_index + 1) * len(rows))
        batch["advantages"] = advantages.flatten()[mine].to(device)
        # An advantage of 0 would still pay the KL penalty.
        batch["completion_mask"] = batch["completion_mask"] * (table["left_out"].flatten()[mine, None] == 0).to(device)
        batch["num_items_in_batch"] = self.accelerator.gather(batch["completion_mask"].sum()).sum()

        self.log_advantages(advantages.flatten().tolist())
        for name in ("reward", "reward_std", "frac_reward_zero_std"):  # TRL's, of a sum that is not trained on.
            self.pending_metrics.pop(name, None)
        self._record("groups/flat", (advantages.abs() < 0.01).all(-1).float().mean())
        self._record("judgements/failed", table["failed"].mean())
        self._record("rollouts/hollow", table["hollow"].mean())
        self._record("rollouts/left_out", table["left_out"].mean())
        return batch

    def _record(self, name: str, value: Tensor | float) -> None:
        self.pending_metrics[name].append(float(value))

    def after_saving(self, folder: Path) -> None:
        super().after_saving(folder)
        if folder.name == f"checkpoint-{self.state.global_step}":
            (folder / STATE_FILE).write_text(json.dumps({"format": STATE_FORMAT, **self.running}), encoding="utf-8")

    def after_resuming(self, checkpoint: Path) -> None:
        try:
            saved = json.loads((checkpoint / STATE_FILE).read_text(encoding="utf-8"))
        except (OSError, ValueError):
            saved = None
        if not isinstance(saved, dict) or saved.pop("format", None) != STATE_FORMAT:
            raise UsageError(f"{checkpoint} has no {STATE_FILE} that this version reads. Give it as --model instead.")
        self.running |= saved
