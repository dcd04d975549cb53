"""`train grpo`: TRL's GRPO, with `pairsmith.rewards` as its reward."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import datasets
from transformers import PreTrainedModel

from pairsmith.constraints.compose import kinds_of
from pairsmith.datasets.export.pass_rates import PassRates
from pairsmith.errors import Reject, UsageError
from pairsmith.llm.blocking.shared import close_judges
from pairsmith.rewards import Reward
from pairsmith.schemas.base import digest
from pairsmith.trainers.console import say
from pairsmith.trainers.inputs.data import config_names, load_data, missing_config
from pairsmith.trainers.inputs.merging import merged
from pairsmith.trainers.loading import model_arguments
from pairsmith.trainers.online.configs import GRPOConfig
from pairsmith.trainers.online.judging import judge_settings, without_judge_options
from pairsmith.trainers.online.logs import save_log
from pairsmith.trainers.online.processes import together
from pairsmith.trainers.online.prompts import plan_rollouts
from pairsmith.trainers.online.rollout_trainer import RolloutTrainer
from pairsmith.trainers.planning.plan import TrainingPlan
from pairsmith.trainers.running import finish, fit
from pairsmith.trainers.settings.ignored_options import warn_of_ignored
from pairsmith.trainers.settings.job import Job
from pairsmith.trainers.settings.options import configure, usage_errors
from pairsmith.verify.targets import Target

# The configs that have prompts with constraints. `rl` and `hipo` hold all their build's prompts, so either is enough.
_WHOLE, _PARTS = ("rl", "hipo"), ("sft", "dpo", "mapl_inter")


class GRPOTrainer(RolloutTrainer, tags=["grpo"]):
    """Takes `trl.GRPOTrainer`'s arguments, with a `Reward` in place of `reward_funcs`.

    Its rows have `prompt`, as messages, and `constraints`.
    """

    config_class = GRPOConfig

    def __init__(
        self,
        model: str | PreTrainedModel,
        args: GRPOConfig,
        train_dataset: datasets.Dataset,
        *,
        reward: Reward | None = None,
        **named: Any,
    ) -> None:
        self._reward = reward or Reward(relevance=getattr(args, "relevance", None), kinds=getattr(args, "kinds", ()))
        super().__init__(model, args, train_dataset, reward_funcs=self.constraint_reward, **named)

    def _check_row(self, row: dict[str, Any]) -> None:
        _check_row(row, self._reward)

    def constraint_reward(
        self, prompts: Sequence[Any], completions: Any, completion_ids: Sequence[Sequence[int]], **columns: Any
    ) -> list[float]:
        """The reward function that TRL calls. It scores the answers alone, read from the tokens without reasoning."""
        answers = self._answers.of(prompts, completion_ids)
        scores = together(lambda: self._reward(prompts, answers, **columns))
        self._warn_if_nothing_is_taught(not any(scores), "no rollout earned a reward")
        return scores[self.accelerator.process_index * len(prompts) :][: len(prompts)]


def _check_row(row: dict[str, Any], reward: Reward) -> None:
    constraints = Target.read(row["prompt"], row.get("constraints")).constraints
    if not constraints:
        raise Reject("it has no constraints")
    if not kinds_of(constraints) and not reward.has_judge:
        raise Reject("code can check none of its constraints: name a --judge")


def _prompts(source: str, pass_rate: str | None) -> dict[str, datasets.Dataset]:
    """Each distinct prompt of a build, by split."""
    names = config_names(source)
    whole = ["rl"] if names == ["default"] else [name for name in _WHOLE if name in names][:1]
    configs = [load_data(source, name) for name in whole or _PARTS if whole or name in names]
    if not configs:
        raise missing_config(source, "rl", names)
    chosen = None
    if pass_rate is not None:
        has_rates = "pass_rate" in configs[0]["train"].column_names
        chosen = PassRates.choose(pass_rate, configs[0]["train"] if has_rates else None, source)
    splits: dict[str, dict[str, Any]] = {}
    for config in configs:
        for split, rows in config.items():
            for row in rows:
                if split != "train" or chosen is None or chosen.keeps(row):
                    target = Target.of_row(row).model_dump(exclude_defaults=True)
                    # As JSON, the column has one type whichever fields the constraints of a build have.
                    own = {"constraints": json.dumps(target["constraints"]), "seed_id": row.get("seed_id") or ""}
                    splits.setdefault(split, {}).setdefault(digest(target), target | own)
    if chosen:
        say(f"--pass-rate {pass_rate} keeps {len(splits['train']):,} of the {len(configs[0]['train']):,} prompts.")
    return {split: datasets.Dataset.from_list(list(rows.values())) for split, rows in splits.items()}


def _reward(job: Job, config: GRPOConfig) -> Reward:
    own: dict[str, Any] = {"relevance": config.relevance, "kinds": config.kinds}
    if judge := judge_settings(job, config):
        own |= {
            "judge": judge.spec,
            "judge_settings": {name: getattr(judge, name) for name in judge.model_fields_set},
            "concurrency": config.judge_concurrency,
            "budget": None if job.budget is None else job.budget / config.world_size,
            "cache": Path(config.output_dir) / "_judge",  # --push-to-hub leaves out what starts with an underscore.
            "prompts": config.prompts,
        }
    return Reward(**own)


def run(job: Job) -> TrainingPlan:
    config, options = configure(job, GRPOConfig)
    reward = _reward(job, config)
    builds = [{"rl": _prompts(source, config.pass_rate)} for source in job.sources]
    splits = merged(builds, job.sources)["rl"]
    warn_of_ignored(job, config, options, judge_settings(job, config))
    evaluates = config.do_eval or config.eval_strategy != "no"
    if evaluates and not splits.get("test"):
        raise UsageError(f"{job.data_name} has no test rows to evaluate on. Leave out --do-eval and --eval-strategy.")
    data = {"train_dataset": splits["train"], "eval_dataset": splits["test"] if evaluates else None}
    plan = plan_rollouts(job, config, options, data, partial(_check_row, reward=reward))
    if job.dry_run:
        return plan
    arguments = model_arguments(job, config, options)
    with usage_errors("Cannot start training"):
        job.out.mkdir(parents=True, exist_ok=True)
        trainer = GRPOTrainer(args=config, reward=reward, **data, **arguments)
    try:
        try:
            fit(trainer, without_judge_options(job))
        finally:
            if trainer.is_world_process_zero():
                save_log(job.out, "grpo", trainer.state.log_history)
        finish(trainer, job)
    finally:
        close_judges()
    return plan
