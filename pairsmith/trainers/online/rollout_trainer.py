"""TRL's GRPO trainer with its own loss and advantages, on rows that are checked first, and exact in resuming."""

import math
from collections import Counter
from typing import Any

import datasets
import torch
from torch import Tensor
from transformers import PreTrainedModel, TrainingArguments

from pairsmith.errors import PairsmithError, UsageError
from pairsmith.llm.backends.local.loading import avoid_cudnn_attention
from pairsmith.trainers import upstream
from pairsmith.trainers.console import say
from pairsmith.trainers.inputs.rows import RowCounts
from pairsmith.trainers.mixin import TrainerMixin, without_sampling
from pairsmith.trainers.online.prompts import usable_prompts
from pairsmith.trainers.online.rollouts import Answers

_ENOUGH_TO_WARN = 8  # Rollouts.
_WASTED_TO_WARN = 3  # Batches in a row.


class RolloutTrainer(TrainerMixin, upstream.GRPOTrainer):
    """If a reward stops the run, as a spent budget does, the last whole step is saved."""

    eos_token_ids: list[int]

    def __init__(
        self,
        model: str | PreTrainedModel,
        args: TrainingArguments,
        train_dataset: datasets.Dataset,
        **named: Any,
    ) -> None:
        if not isinstance(args, self.config_class):
            raise UsageError(f"{type(self).__name__} takes pairsmith's {self.config_class.__name__} as `args`.")
        if not isinstance(train_dataset, datasets.Dataset) or not len(train_dataset):
            raise UsageError("The train split must be a datasets.Dataset with at least one row.")
        super().__init__(model, args=args, train_dataset=train_dataset, **named)
        avoid_cudnn_attention()
        self.running: dict[str, float] = {}
        self.warned = False
        self._rollouts = Counter[str]()
        self._wasted_batches = 0
        self._step_start: tuple[int, Tensor, Tensor | None, dict[str, float]] | None = None
        self.row_counts: dict[str, RowCounts] = {}
        self._answers = Answers(self.text_tokenizer, args.chat_template_kwargs)
        # TRL has taken its own guess at the end of turn, in a list that its generation settings share.
        ends = self.model.generation_config.eos_token_id
        self.eos_token_ids += [end for end in (ends if isinstance(ends, list) else []) if end not in self.eos_token_ids]
        self.train_dataset = self._usable(train_dataset, "train")
        if isinstance(named.get("eval_dataset"), datasets.Dataset):
            self.eval_dataset = self._usable(named["eval_dataset"], "test")

    def _check_row(self, row: dict[str, Any]) -> None:
        """Raise `Reject` for a row that the method cannot train on."""

    def _prompt(self, messages: list[dict[str, str]]) -> list[dict[str, str]]:
        """What the policy is shown."""
        return messages

    def _usable(self, dataset: datasets.Dataset, split: str) -> Any:
        def prompt_of(row: dict[str, Any]) -> list[dict[str, str]]:
            self._check_row(row)
            return self._prompt(row["prompt"])

        lengths, counts = usable_prompts(dataset, split, prompt_of, self.text_tokenizer, self.args, self.model.config)
        self.row_counts[split], kept = counts, list(lengths)
        if counts.left_out:
            say(f"{split}: {counts}.")
        if split == "train":  # TRL drops a batch that is not full, and would find none.
            kept *= math.ceil(self.args.prompts_in_a_batch / len(kept))
        return dataset.select(kept)

    def sample(self, prompts: list[Any]) -> Any:
        """`generate` fills each setting that the run leaves unset from the checkpoint's, so those are put aside."""
        model = self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model
        own = model.generation_config
        model.generation_config = without_sampling(own)
        try:
            return super().sample([self._prompt(prompt) for prompt in prompts])
        finally:
            model.generation_config = own

    def roll_out(self, rows: list[Any]) -> dict[str, Any]:
        self._remember_step_start()
        try:
            with self.within_budget():  # For the log-probabilities of the reference.
                batch = super().roll_out(rows)
        except PairsmithError as error:
            if self.is_in_train and self.state.global_step:
                self.save_last_step()
                raise type(error)(f"{error} Step {self.state.global_step} is saved.") from error
            raise
        self._warn_if_cut_short(len(rows) * self.accelerator.num_processes)
        return batch

    def _warn_if_cut_short(self, count: int) -> None:
        self._rollouts.update(all=count, cut=round(count * self.pending_metrics["completions/clipped_ratio"][-1]))
        cut, seen = self._rollouts["cut"], self._rollouts["all"]
        if seen >= _ENOUGH_TO_WARN:
            self._rollouts.clear()
            if cut > seen / 2 and not self.warned:
                self.warned = True
                say(
                    f"Warning: {cut} of the last {seen} rollouts were cut short at {self.max_completion_length} "
                    "tokens, and are scored as they stand. Raise --max-completion-length."
                )

    def _warn_if_nothing_is_taught(self, is_wasted: bool, why: str) -> None:
        self._wasted_batches = self._wasted_batches + 1 if is_wasted else 0
        if self._wasted_batches == _WASTED_TO_WARN:
            say(
                f"Warning: {why} in {_WASTED_TO_WARN} batches in a row, so they taught nothing. "
                "Read them with --log-completions."
            )

    def _remember_step_start(self) -> None:
        if self._step_start is None or self._step_start[0] != self.state.global_step:
            device = self.accelerator.device
            on_device = None if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
            self._step_start = self.state.global_step, torch.get_rng_state(), on_device, dict(self.running)

    def save_last_step(self) -> None:
        """Save as things stood before this step's rollouts, so that a resume draws them again and finds them cached."""
        if self._step_start and self._step_start[0] == self.state.global_step:
            _, on_cpu, on_device, self.running = self._step_start
            torch.set_rng_state(on_cpu)
            if on_device is not None:
                torch.get_device_module(self.accelerator.device).set_rng_state(on_device, self.accelerator.device)
        self.save_checkpoint()
