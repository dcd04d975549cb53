"""Run by each of two processes. Starting them takes most of the time, so one launch does all the runs."""

import json
import os
import sys
from pathlib import Path

import accelerate

from pairsmith import trainers
from pairsmith.errors import RunStopped
from pairsmith.trainers.running import Progress

model, hipo, hair, encoder, steady, dying = sys.argv[1:]
rank = int(os.environ["RANK"])
seen = {}
accelerate.PartialState.destroy_process_group = lambda self, group=None: None
score = trainers.HIPOTrainer._generate_and_score_completions


def watched(self, inputs):
    batch = score(self, inputs)
    step = {"running": dict(self.running), "mine": batch["advantages"].tolist(), "all": list(self._logs["advantages"])}
    seen.setdefault(Path(self.args.output_dir).name, []).append(step)
    return batch


def train_hipo(out, url):
    judge = {"judge": "openai:judge", "judge_base_url": url, "judge_settings": {"retries": 0}}
    trainers.train("hipo", hipo, model, out, max_steps=3, **quick, **judge)


def stop_one_process(self, args, state, control, **_):
    self.asked_to_stop = rank == 1 and self.out.name == "insult-2" and state.global_step == 0


trainers.HIPOTrainer._generate_and_score_completions = watched
# Two rollouts each, so that every group is split between the processes.
quick = {"per_device_train_batch_size": 2, "max_completion_length": 12, "learning_rate": 1e-2, "use_cpu": True}
train_hipo("unbroken", steady)
try:
    train_hipo("broken", dying if rank == 1 else steady)
except RunStopped as stopped:
    seen["judge down"] = str(stopped)
train_hipo("broken", steady)

Progress.on_step_begin = stop_one_process
for _ in range(2):
    try:
        trainers.train("hair", hair, model, "hair", max_steps=2, encoder=encoder, categories=["insult"], **quick)
    except RunStopped as stopped:
        seen["hair stopped"] = str(stopped)
Path(f"seen-{rank}.json").write_text(json.dumps(seen))
