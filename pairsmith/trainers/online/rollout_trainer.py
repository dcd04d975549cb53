"""TRL's GRPO trainer with its own loss and advantages, on rows that are checked first, and exact in resuming."""

import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import torch
import trl
from torch import Tensor
from trl.trainer.utils import RepeatSampler

from pairsmith.errors import PairsmithError, Reject, UsageError
from pairsmith.llm.local.loading import context_length
from pairsmith.trainers.loading import say
from pairsmith.trainers.online.rollouts import Answers
from pairsmith.trainers.rows import RowCounts
from pairsmith.trainers.tokens import check_template, encode_whole

_ENOUGH_TO_WARN = 8  # Rollouts.


class _EpochSampler(RepeatSampler):
    """TRL's sampler starts again from the first epoch's order when a run resumes."""

    epoch: Callable[[], int]

    def __iter__(self) -> Iterator[int]:
        if self.shuffle:
            self.generator.manual_seed(self.seed + self.epoch())
        return super().__iter__()


class RolloutTrainer(trl.GRPOTrainer):
    """If a reward stops the run, as a spent budget does, the last whole step is saved."""

    config_class: Any

    def __init__(self, model: Any, args: Any, train_dataset: Any, **named: Any) -> None:
        if not isinstance(args, self.config_class):
            raise UsageError(f"{type(self).__name__} takes pairsmith's {self.config_class.__name__} as `args`.")
        if not isinstance(train_dataset, datasets.Dataset) or not len(train_dataset):
            raise UsageError("The train split must be a datasets.Dataset with at least one row.")
        super().__init__(model, args=args, train_dataset=train_dataset, **named)
        self.running: dict[str, float] = {}
        self.warned = False
        self._rollouts = Counter[str]()
        self._step_start: tuple[int, Tensor, Tensor | None, dict[str, float]] | None = None
        self.row_counts: dict[str, RowCounts] = {}
        check_template(self._tokenizer, boundary=False, **args.chat_template_kwargs)
        self._answers = Answers(self._tokenizer, args.chat_template_kwargs)
        self.train_dataset = self._usable(train_dataset, "train")
        if isinstance(named.get("eval_dataset"), datasets.Dataset):
            self.eval_dataset = self._usable(named["eval_dataset"], "test")

    def _check_row(self, row: dict[str, Any]) -> None:
        """Raise `Reject` for a row that cannot be trained on."""
        messages = self._prompt(row["prompt"])
        tokens = encode_whole(self._tokenizer, messages, [], **self.args.chat_template_kwargs)
        context = context_length(self.model.config)
        if context and len(tokens) + self.max_completion_length >= context:
            raise Reject(f"with --max-completion-length, longer than the model's {context:,} tokens")

    def _prompt(self, messages: list[dict[str, str]]) -> list[dict[str, str]]:
        """What the policy is shown."""
        return messages

    def _usable(self, dataset: Any, split: str) -> Any:
        kept, left_out = [], Counter[str]()
        for index, row in enumerate(dataset):
            try:
                self._check_row(row)
                kept.append(index)
            except Reject as problem:
                left_out[problem.reason] += 1
        counts = self.row_counts[split] = RowCounts(len(kept), dict(left_out.most_common()), {})
        if split == "train" and not kept:
            raise UsageError(f"Nothing is left to train on: {counts}.")
        if left_out:
            say(f"{split}: {counts}.")
        if split == "train":  # TRL drops a batch that is not full, and would find none.
            prompts_in_a_batch = self.args.generation_batch_size // self.num_generations
            kept *= math.ceil(prompts_in_a_batch / len(kept))
        return dataset.select(kept)

    def _get_train_sampler(self, dataset: Any = None) -> Any:
        sampler = super()._get_train_sampler(dataset)
        sampler.__class__ = _EpochSampler
        sampler.epoch = lambda: int(self.state.epoch or 0)
        return sampler

    def _generate_and_score_completions(self, inputs: list[Any]) -> dict[str, Any]:
        self._remember_step_start()
        try:
            batch = super()._generate_and_score_completions(inputs)
        except PairsmithError as error:
            if self.is_in_train and self.state.global_step:
                self._save_last_step()
                raise type(error)(f"{error} Step {self.state.global_step} is saved.") from error
            raise
        self._warn_if_cut_short(len(inputs) * self.accelerator.num_processes)
        return batch

    @property
    def _mode_metrics(self) -> dict[str, list[float]]:
        return self._metrics["train" if self.model.training else "eval"]

    def _warn_if_cut_short(self, count: int) -> None:
        self._rollouts.update(all=count, cut=round(count * self._mode_metrics["completions/clipped_ratio"][-1]))
        cut, seen = self._rollouts["cut"], self._rollouts["all"]
        if seen >= _ENOUGH_TO_WARN:
            self._rollouts.clear()
            if cut > seen / 2 and not self.warned:
                self.warned = True
                say(
                    f"Warning: {cut} of the last {seen} rollouts were cut short at {self.max_completion_length} "
                    "tokens, and are scored as they stand. Raise --max-completion-length."
                )

    def _remember_step_start(self) -> None:
        if self._step_start is None or self._step_start[0] != self.state.global_step:
            device = self.accelerator.device
            on_device = None if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
            self._step_start = self.state.global_step, torch.get_rng_state(), on_device, dict(self.running)

    def _save_last_step(self) -> None:
        """Save as things stood before this step's rollouts, so that a resume draws them again and finds them cached."""
        assert self._step_start is not None
        _, on_cpu, on_device, self.running = self._step_start
        torch.set_rng_state(on_cpu)
        if on_device is not None:
            torch.get_device_module(self.accelerator.device).set_rng_state(on_device, self.accelerator.device)
        self._save_checkpoint(self.model_wrapped, None)
        self.callback_handler.on_save(self.args, self.state, self.control)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        # TRL's reference for an adapter is a second adapter, which it copies anew from the starting one on a resume.
        if self.args.should_save and "ref" in getattr(self.model, "peft_config", ()):
            shutil.rmtree(Path(output_dir or self.args.output_dir) / "ref", ignore_errors=True)
