"""Runs a trainer to its end, or to a checkpoint from which the same command continues."""

import dataclasses
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

from pairsmith.errors import CheckFailed, RunStopped, UsageError
from pairsmith.schemas.base import digest
from pairsmith.trainers.ignored_options import warn_of_ignored
from pairsmith.trainers.job import Job
from pairsmith.trainers.loading import model_arguments, say
from pairsmith.trainers.options import ModelOptions, usage_errors
from pairsmith.trainers.saving import read_record, save, write_record


class Progress(transformers.TrainerCallback):
    """Records each finished checkpoint, and turns Ctrl-C or SIGTERM into one last checkpoint."""

    def __init__(self, out: Path, accelerator: Any) -> None:
        self.out, self.accelerator = out, accelerator
        self.asked_to_stop = self.stopped = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Saving is collective, so all processes must agree on the step.
        asked = torch.tensor(float(self.asked_to_stop), device=self.accelerator.device)
        if self.accelerator.reduce(asked, "sum").item() and state.global_step < state.max_steps:
            self.stopped = control.should_save = control.should_training_stop = True

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        # The Trainer hides a NaN loss and carries on. Under fp16 an overflow is routine: that step is skipped.
        if not args.fp16 and not math.isfinite(logs.get("grad_norm", 0)):
            raise CheckFailed(f"Training diverged by step {state.global_step}. Lower --learning-rate.")

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.accelerator.wait_for_everyone()
        if state.is_world_process_zero:
            write_record(self.out, checkpoint=f"checkpoint-{state.global_step}")

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        def ask(number: int, frame: object) -> None:
            if self.asked_to_stop and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.asked_to_stop = True

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, ask) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def fit(trainer: Any, job: Job) -> None:
    """Train, from a checkpoint if the job names one or if this very run was left unfinished in `job.out`."""
    data = getattr(trainer.train_dataset, "_fingerprint", job.data)
    run = digest(job.method, job.model, data, repr(sorted(job.options.items())), trainer.args.world_size)
    checkpoint = _checkpoint(job, run)
    trainer.accelerator.wait_for_everyone()
    if trainer.is_world_process_zero():
        settings = {"method": job.method, "data": job.data, "model": job.model, "options": without_keys(job.options)}
        own = checkpoint.name if checkpoint and checkpoint.parent.resolve() == job.out.resolve() else None
        rows = {split: dataclasses.asdict(counts) for split, counts in getattr(trainer, "row_counts", {}).items()}
        write_record(job.out, **settings, rows=rows, run=run, checkpoint=own, finished=False)
    if checkpoint:
        say(f"Continuing from {checkpoint}.")
    progress = Progress(job.out, trainer.accelerator)
    trainer.add_callback(progress)
    try:
        with progress.catching_signals():
            result = trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    except torch.OutOfMemoryError as error:
        raise RunStopped(
            "Out of memory. Lower --per-device-train-batch-size or --max-length, add --use-peft, or shard the model."
        ) from error
    except OSError as error:
        raise RunStopped(f"Training stopped: {error}. The same command continues from the last checkpoint.") from error
    if progress.stopped:
        raise RunStopped(f"Stopped at step {trainer.state.global_step} and saved. The same command continues from it.")
    trainer.save_metrics("train", result.metrics)
    trainer.save_state()


def without_keys(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != "hub_token"}


def _checkpoint(job: Job, run: str) -> Path | None:
    record = read_record(job.out)
    last = job.out / record["checkpoint"] if record.get("checkpoint") else None
    if job.resume is False:
        return None
    if job.resume is None:
        if not last or not last.is_dir() or record.get("finished"):
            return None
        if record.get("run") == run:
            return last
        say(f"{last} is from other options or data, so this run starts afresh. --resume-from-checkpoint would use it.")
        return None
    if job.resume is True:
        found = last if last and last.is_dir() else job.out.is_dir() and get_last_checkpoint(job.out)
        if not found:
            raise UsageError(f"{job.out} holds no checkpoint to resume from. Leave out --resume-from-checkpoint.")
        return Path(found)
    if not (Path(job.resume) / "trainer_state.json").exists():
        raise UsageError(f"--resume-from-checkpoint {job.resume} is not a whole checkpoint: no trainer_state.json.")
    return Path(job.resume)


def finish(trainer: Any, job: Job) -> None:
    """Save, evaluate on the test split if there is one, and mark the run as done."""
    save(trainer, job)
    if trainer.eval_dataset is not None and len(trainer.eval_dataset):
        trainer.save_metrics("eval", trainer.evaluate())
    elif trainer.is_world_process_zero():
        (job.out / "eval_results.json").unlink(missing_ok=True)
    if trainer.is_world_process_zero():
        write_record(job.out, finished=True)
    say(f"Saved the model in {job.out}.")
    trainer.end()


def run_offline(job: Job, trainer_class: Any, config: Any, options: ModelOptions, splits: Any, **model: bool) -> None:
    """The whole of an offline run, once its config and its data are chosen."""
    evaluates = config.eval_strategy != "no"
    test = splits.get("test") if config.do_eval or evaluates else None
    if evaluates and not test:
        raise UsageError(f"{job.data_name} has no test rows for --eval-strategy. Leave it out, or build more rows.")
    if job.resume:
        _checkpoint(job, "")  # Refuse a bad one before the model loads.
    warn_of_ignored(job, config, options)
    arguments = model_arguments(job, config, options, **model)
    with usage_errors("Cannot start training"):
        job.out.mkdir(parents=True, exist_ok=True)
        trainer = trainer_class(args=config, train_dataset=splits["train"], eval_dataset=test or None, **arguments)
    fit(trainer, job)
    finish(trainer, job)
