"""Thin layers over TRL. Importing this package does not import torch; using a trainer does."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pairsmith.constraints.catalog import kinds_for_one_run
from pairsmith.errors import CheckFailed, UsageError, require_extra
from pairsmith.schemas.keywords import ModelSpec, Urls
from pairsmith.trainers.settings.job import Job

if TYPE_CHECKING:
    from pairsmith.trainers.planning.plan import TrainingPlan

# Each module has `run(job: Job) -> TrainingPlan`, which stops at the plan in a dry run.
_METHODS = {
    "sft": "offline.sft",
    "dpo": "offline.dpo",
    "iopo": "offline.iopo",
    "mapl": "offline.mapl",
    "hair": "online.hair.phases",
    "hipo": "online.hipo",
    "grpo": "online.constraint_grpo",
}
_JUDGED = ("hair", "hipo", "grpo")

_CLASSES = {
    "offline.sft": ("SFTConfig", "SFTTrainer"),
    "offline.dpo": ("DPOConfig", "DPOTrainer"),
    "offline.iopo": ("IOPOConfig", "IOPOTrainer"),
    "offline.mapl": ("MAPLConfig", "MAPLTrainer", "MAPLRewardConfig", "MAPLRewardTrainer", "join_mapl"),
    "online.configs": ("GRPOConfig", "HAIRConfig", "HIPOConfig"),
    "online.constraint_grpo": ("GRPOTrainer",),
    "online.hair.trainer": ("HAIRTrainer",),
    "online.hipo": ("HIPOTrainer",),
    "planning.plan": ("TrainingPlan",),
}
_HOME = {name: module for module, names in _CLASSES.items() for name in names}

__all__ = ["dry_run", "train", *_HOME]


def train(
    method: str,
    data: str | Path | Sequence[str | Path] | None = None,
    model: str | Path | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | Iterable[str] | None = None,
    merge: bool | None = None,
    judge: ModelSpec | None = None,
    judge_base_url: Urls | None = None,
    budget: float | None = None,
    max_batch_tokens: int | None = None,
    device_memory: float | None = None,
    memory_check: bool | None = None,
    resume_from_checkpoint: bool | str | Path | None = None,
    dry_run: bool | None = None,
    **options: Any,
) -> Path:
    """Train `model` on `data`, a built folder, a Hub dataset or a list of them, and return the result's folder.

    The named arguments are the command's flags; `device_memory` is in GB and `budget` in USD. `options` are the fields
    of the method's TRL config and of TRL's `ModelConfig`, such as `learning_rate` and `lora_r`. `settings` takes dotted
    names too, such as `{"judge.max_tokens": 256}`. `config` is a YAML, JSON or TOML file of the same, which arguments
    override. If the run is stopped, the same call continues it.
    """
    own = {
        "settings": settings,
        "merge": merge,
        "judge": judge,
        "judge_base_url": judge_base_url,
        "budget": budget,
        "max_batch_tokens": max_batch_tokens,
        "device_memory": device_memory,
        "memory_check": memory_check,
        "resume_from_checkpoint": resume_from_checkpoint,
        "dry_run": dry_run,
    }
    job, plan = _run(method, config, {"data": data, "model": model, "out": out, **own, **options})
    if job.dry_run:
        print(plan)
        if not plan.fits:
            raise CheckFailed("The run would not fit in memory.")
    return job.out


def dry_run(
    method: str,
    data: str | Path | Sequence[str | Path] | None = None,
    model: str | Path | None = None,
    *,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | Iterable[str] | None = None,
    merge: bool | None = None,
    judge: ModelSpec | None = None,
    judge_base_url: Urls | None = None,
    budget: float | None = None,
    max_batch_tokens: int | None = None,
    device_memory: float | None = None,
    **options: Any,
) -> "TrainingPlan":
    """What `train` would do with these arguments: its rows, tokens, steps and memory. No weights are loaded."""
    own = {
        "settings": settings,
        "merge": merge,
        "judge": judge,
        "judge_base_url": judge_base_url,
        "budget": budget,
        "max_batch_tokens": max_batch_tokens,
        "device_memory": device_memory,
    }
    return _run(method, config, {"data": data, "model": model, **own, **options, "dry_run": True})[1]


def check_options(method: str, options: Mapping[str, Any], *, needs_whole_model: bool = False) -> None:
    """Refuse options with which `train` would not give a model that generates. No data and no model is read."""
    named = {name: value for name, value in options.items() if name != "config"}
    job = _job(method, options.get("config"), named | {"data": "data", "model": "model", "dry_run": True})
    if "reward_model" in job.options:
        raise UsageError("A reward model gives no answers to compare.")
    config_class = __getattr__(f"{method.upper()}Config")
    _, model = import_module(_module("settings.options")).configure(job, config_class)
    if needs_whole_model and model.use_peft and not job.merge:
        raise UsageError("vLLM serves whole models. Add `merge: true`.")


def _run(method: str, config: str | Path | None, given: dict[str, Any]) -> tuple[Job, "TrainingPlan"]:
    job = _job(method, config, given)
    for source in job.sources:
        import_module(_module("inputs.data")).warn_of_unapplied_review(source)
    with kinds_for_one_run():
        return job, import_module(_module(_METHODS[method])).run(job)


def _job(method: str, config: str | Path | None, given: dict[str, Any]) -> Job:
    if method not in _METHODS:
        raise UsageError(f"There is no training method {method!r}. Choose one of: {', '.join(_METHODS)}.")
    job = Job.create(method, config, given)
    if method not in _JUDGED and (job.judge or job.judge_base_url or job.judge_fields or job.budget is not None):
        raise UsageError(f"`train {method}` calls no judge, so it takes no --judge, --judge-base-url or --budget.")
    return job


def _module(name: str) -> str:
    require_extra("train", "torch", "transformers", "trl", "peft", "accelerate")
    return f"{__name__}.{name}"


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_module(_HOME[name])), name)
