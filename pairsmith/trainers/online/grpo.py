"""What both methods change in TRL's GRPO trainer: who scores the rollouts, and how scores become advantages."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import datasets
import torch
import trl
from torch import Tensor
from trl.trainer.utils import RepeatSampler

from pairsmith.errors import PairsmithError, Reject, RunStopped, UsageError
from pairsmith.llm.local.loading import context_length
from pairsmith.trainers.loading import say
from pairsmith.trainers.online.processes import together
from pairsmith.trainers.online.rollouts import Answers
from pairsmith.trainers.rows import RowCounts
from pairsmith.trainers.tokens import check_template, encode_whole

STATE_FILE = "pairsmith_online.json"
STATE_FORMAT = 1
_PATIENCE = 3  # Batches in a row without one usable judgement.
_ENOUGH_TO_WARN = 8  # Rollouts.

# What was measured of all processes' rollouts: a row for each prompt, and a column for each of its rollouts.
Table = dict[str, Tensor]


class _EpochSampler(RepeatSampler):
    """TRL's sampler starts again from the first epoch's order when a run resumes."""

    epoch: Callable[[], int]

    def __iter__(self) -> Iterator[int]:
        if self.shuffle:
            self.generator.manual_seed(self.seed + self.epoch())
        return super().__iter__()


class OnlineTrainer(trl.GRPOTrainer):
    """A method gives `_measure` and `_advantages`, and keeps what must survive a resume in `running`."""

    config_class: Any
    reward_names: Sequence[str]

    def __init__(self, model: Any, args: Any, train_dataset: Any, **named: Any) -> None:
        if not isinstance(args, self.config_class):
            raise UsageError(f"{type(self).__name__} takes pairsmith's {self.config_class.__name__} as `args`.")
        if not isinstance(train_dataset, datasets.Dataset) or not len(train_dataset):
            raise UsageError("The train split must be a datasets.Dataset with at least one row.")
        super().__init__(model, reward_funcs=self._measure, args=args, train_dataset=train_dataset, **named)
        self.reward_func_names = list(self.reward_names)
        self.running: dict[str, float] = {}
        self.warned = False
        self._rollouts = Counter[str]()
        self._lost_batches = 0
        self._step_start: tuple[int, Tensor, Tensor | None, dict[str, float]] | None = None
        self.row_counts: dict[str, RowCounts] = {}
        check_template(self._tokenizer, boundary=False, **args.chat_template_kwargs)
        self._answers = Answers(self._tokenizer, args.chat_template_kwargs)
        self.train_dataset = self._usable(train_dataset, "train")
        if isinstance(named.get("eval_dataset"), datasets.Dataset):
            self.eval_dataset = self._usable(named["eval_dataset"], "test")

    def _measure(self, rows: list[Any], responses: list[str], lengths: list[int]) -> list[dict[str, float]]:
        """For each of this process's rollouts: its rewards, and the flags `failed`, `hollow` and `left_out`."""
        raise NotImplementedError

    def _advantages(self, table: Table) -> Tensor:
        raise NotImplementedError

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
            kept *= -(-self.args.generation_batch_size // self.num_generations // len(kept))
        return dataset.select(kept)

    def _get_train_sampler(self, dataset: Any = None) -> Any:
        sampler = super()._get_train_sampler(dataset)
        sampler.__class__ = _EpochSampler
        sampler.epoch = lambda: int(self.state.epoch or 0)
        return sampler

    def _generate(self, prompts: list[Any]) -> Any:
        return super()._generate([self._prompt(prompt) for prompt in prompts])

    def _calculate_rewards(self, inputs: Any, prompts: Any, completions: Any, completion_ids_list: Any) -> Tensor:
        responses = self._answers.of([self._prompt(prompt) for prompt in prompts], completion_ids_list)
        measured = together(lambda: self._measure(inputs, responses, list(map(len, completion_ids_list))))
        group = self.num_generations if self.model.training else self.num_generations_eval
        self._table: Table = {
            name: torch.tensor([rollout[name] for rollout in measured]).float().view(-1, group) for name in measured[0]
        }
        failed, hollow = self._table["failed"].bool(), self._table["hollow"].bool()
        if not hollow.all():
            self._lost_batches = self._lost_batches + 1 if (failed | hollow).all() else 0
        if self._lost_batches >= _PATIENCE:
            raise RunStopped(
                f"No judgement was usable in {_PATIENCE} batches in a row. Check that the judge answers in JSON "
                "within its max_tokens (--judge-settings), or that the reward function returns numbers."
            )
        rewards = torch.stack([self._table[name].flatten() for name in self.reward_names], dim=1)
        return rewards.to(self.accelerator.device)

    def _generate_and_score_completions(self, inputs: list[Any]) -> dict[str, Any]:
        self._remember_step_start()
        try:
            batch = super()._generate_and_score_completions(inputs)
        except PairsmithError as error:
            if self.is_in_train and self.state.global_step:
                self._save_last_step()
                raise type(error)(f"{error} Step {self.state.global_step} is saved.") from error
            raise
        table, device = self._table, self.accelerator.device
        advantages = self._advantages(table)
        mine = slice(self.accelerator.process_index * len(inputs), (self.accelerator.process_index + 1) * len(inputs))
        batch["advantages"] = advantages.flatten()[mine].to(device)
        # An advantage of 0 would still pay the KL penalty.
        batch["completion_mask"] = batch["completion_mask"] * (table["left_out"].flatten()[mine, None] == 0).to(device)
        batch["num_items_in_batch"] = self.accelerator.gather(batch["completion_mask"].sum()).sum()

        for _ in range(min(advantages.numel(), len(self._logs["advantages"]))):
            self._logs["advantages"].pop()
        self._logs["advantages"].extend(advantages.flatten().tolist())
        for name in ("reward", "reward_std", "frac_reward_zero_std"):  # TRL's, of a sum that is not trained on.
            self._mode_metrics.pop(name, None)
        self._record("groups/flat", (advantages.abs() < 0.01).all(-1).float().mean())
        self._record("judgements/failed", table["failed"].mean())
        self._record("rollouts/hollow", table["hollow"].mean())
        self._record("rollouts/left_out", table["left_out"].mean())
        self._warn_if_cut_short(advantages.numel())
        return batch

    @property
    def _mode_metrics(self) -> dict[str, list[float]]:
        return self._metrics["train" if self.model.training else "eval"]

    def _record(self, name: str, value: Tensor | float) -> None:
        self._mode_metrics[name].append(float(value))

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

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if self.args.should_save:
            folder = Path(self._get_output_dir(trial)) / f"checkpoint-{self.state.global_step}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / STATE_FILE).write_text(json.dumps({"format": STATE_FORMAT, **self.running}), encoding="utf-8")
        super()._save_checkpoint(model, trial)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is None:
            return
        try:
            saved = json.loads((Path(checkpoint) / STATE_FILE).read_text(encoding="utf-8"))
        except (OSError, ValueError):
            saved = None
        if not isinstance(saved, dict) or saved.pop("format", None) != STATE_FORMAT:
            raise UsageError(f"{checkpoint} has no {STATE_FILE} that this version reads. Give it as --model instead.")
        self.running |= saved
