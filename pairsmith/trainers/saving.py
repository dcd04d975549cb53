"""Writes `--out`: the weights, merged if asked, the model card, and the record of the run."""

import json
import os
from pathlib import Path
from typing import Any

import peft

from pairsmith.trainers.job import RECORD, Job
from pairsmith.trainers.loading import load_base

RECORD_FORMAT = 1
_ADAPTER = ("adapter_config.json", "adapter_model.safetensors")
_FULL = ("config.json", "model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json")


def read_record(out: Path) -> dict[str, Any]:
    try:
        record = json.loads((out / RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and record.get("format") == RECORD_FORMAT else {}


def write_record(out: Path, **fields: Any) -> None:
    """Update the record, which also marks the folder as one that `train` may write to again."""
    out.mkdir(parents=True, exist_ok=True)
    draft = out / f".{RECORD}.{os.getpid()}"
    record = read_record(out) | {"format": RECORD_FORMAT, **fields}
    draft.write_text(json.dumps(record, indent=2, default=str), encoding="utf-8")
    draft.replace(out / RECORD)


def save(trainer: Any, job: Job) -> None:
    """Save the model so that `from_pretrained(job.out)` loads it. Every process must call this."""
    model = trainer.accelerator.unwrap_model(trainer.model)
    lora = isinstance(model, peft.PeftModel)
    if trainer.is_world_process_zero():
        write_record(job.out)
    trainer.save_model(str(job.out), _internal_call=True)
    if trainer.args.push_to_hub:
        trainer.push_to_hub(dataset_name=_hub_dataset(job))
    if trainer.is_world_process_zero():
        # An earlier run's weights of the other kind would be loaded in place of these.
        for pattern in _FULL if lora else _ADAPTER:
            for stale in job.out.glob(pattern):
                stale.unlink()
        if job.merge:
            _merge(job.out, model.config, trainer.args.model_init_kwargs or {})
        _write_card(trainer, job)
    trainer.accelerator.wait_for_everyone()


def _merge(out: Path, config: Any, init: dict[str, Any]) -> None:
    """Merge into a fresh copy of the base on the CPU, since the trained one may be sharded or quantised."""
    source = {name: init[name] for name in ("revision", "trust_remote_code", "dtype") if name in init}
    base = load_base(out, device_map=None, **source)
    if base.get_input_embeddings().num_embeddings != config.get_text_config().vocab_size:
        base.resize_token_embeddings(config.get_text_config().vocab_size)
    base.config.get_text_config().pad_token_id = config.get_text_config().pad_token_id
    peft.PeftModel.from_pretrained(base, str(out), torch_device="cpu").merge_and_unload().save_pretrained(out)
    (out / "adapter").mkdir(exist_ok=True)
    for name in _ADAPTER:
        (out / name).replace(out / "adapter" / name)


def _hub_dataset(job: Job) -> str | None:
    """The first that is one, since TRL's card links to one alone."""
    return next((source for source in job.sources if not Path(source).is_dir()), None)


def _write_card(trainer: Any, job: Job) -> None:
    trainer.create_model_card(model_name=job.out.resolve().name, dataset_name=_hub_dataset(job))
    path = job.out / "README.md"
    # TRL writes "None" for a model that is not on the Hub.
    card = path.read_text(encoding="utf-8").replace('model="None"', f"model={json.dumps(str(job.out))}")
    card = card.replace("[None](https://huggingface.co/None)", f"`{Path(job.model).name}`")
    names = [Path(source).resolve().name if Path(source).is_dir() else source for source in job.sources]
    lines = [f"Trained by `pairsmith train {job.method}` on `{'`, `'.join(names)}`."]
    for split, counts in getattr(trainer, "row_counts", {}).items():
        lines.append(f"- {split}: {counts}")
    section = "## Training data\n\n" + "\n".join(lines) + "\n\n## Training procedure"
    path.write_text(card.replace("## Training procedure", section, 1), encoding="utf-8")
