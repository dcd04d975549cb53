"""`pairsmith run`: builds, trains, evaluates and compares. Each step is the command of that name."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pairsmith import api, evals, trainers
from pairsmith.datasets.built import Built
from pairsmith.errors import PairsmithError, UsageError, require_extra
from pairsmith.evals.benchmarks import BENCHMARKS
from pairsmith.evals.comparing.comparison import Comparison
from pairsmith.evals.comparing.page import write_page
from pairsmith.evals.comparing.verdict import verdict_of
from pairsmith.evals.settings import EvalSettings
from pairsmith.pipeline.finished_steps import FinishedSteps, claimed_for_run, identity
from pairsmith.pipeline.folder import REVIEW_FILE, write_whole
from pairsmith.pipeline.progress import Watcher
from pairsmith.schemas.base import digest
from pairsmith.schemas.run import NEWEST, RunFile, Step, read_run_file
from pairsmith.schemas.settings import from_sources
from pairsmith.trainers.record import learning_options

log = logging.getLogger("pairsmith")

_SIDES = ("before", "after")
_OF_MEMORY = ("max_batch_tokens", "device_memory", "memory_check")
_EVAL_FLAGS = {
    "data": "input.source",
    "subset": "input.config",
    "split": "input.split",
    "kinds": "kinds.files",
    "judge_base_url": "judge.base_urls",
}

Watching = Callable[[], AbstractContextManager[Watcher | None]]


class RunResult(NamedTuple):
    model: Path  # The last one trained.
    comparisons: dict[str, Comparison]  # By benchmark: A is the starting model, and B the last.
    verdict: str
    page: Path


def run(file: str | Path, out: str | Path, *, watching: Watching = nullcontext) -> RunResult:
    """Carry out a run file in `out`. A step that is done is skipped, so the same call continues a run that stopped.

    `watching` gives each build its `watcher`.
    """
    plan, folder = read_run_file(Path(file).expanduser()), Path(out).expanduser()
    _check(plan)
    with claimed_for_run(folder) as done:
        return _Run(plan, folder, done, watching).carry_out()


def _check(plan: RunFile) -> None:
    """Refuse now what a late step would refuse hours from now."""
    require_extra("train", "torch", "transformers", "trl", "peft", "accelerate")
    has_data = False
    for step in (*plan.steps, *plan.evals):
        with _naming(step):
            if step.command == "build":
                options = _build_options(step, f"{plan.backend}:{plan.model}")
                if isinstance(options.get("input"), str | list):  # An earlier step may have yet to write it.
                    del options["input"]
                api.check_build(step.what, **options)
                has_data = has_data or step.what != "prompts"
                continue
            takes_a_build = step.command == "train" or step.what == "constraints"
            if not step.options.get("data") and not (takes_a_build and has_data):
                raise UsageError("It needs `data`, or a build before it." if takes_a_build else "It needs `data`.")
            if "model_revision" in step.options:
                raise UsageError("The other steps would not use that revision. Download it, and give its folder.")
            if step.command == "train":
                trainers.check_options(step.what, step.options, needs_whole_model=plan.backend == "vllm")
            elif step.what not in BENCHMARKS or not BENCHMARKS[step.what].generates:
                generating = [name for name, kind in BENCHMARKS.items() if kind.generates and name != "constraints"]
                raise UsageError(f"A run compares on these benchmarks: {', '.join(generating)}.")
            elif from_sources(EvalSettings, None, _eval_settings(step)).model.spec:
                raise UsageError("The run chooses the models. Give only their settings, such as `model.max_tokens`.")


@contextmanager
def _naming(step: Step) -> Iterator[None]:
    try:
        yield
    except PairsmithError as error:
        raise type(error)(f"{step.command} {step.what}, in the step `{step.folder}`: {error}") from error


def _build_options(step: Step, newest: str) -> dict[str, Any]:
    options = dict(step.options)
    if step.what == "onpolicy":
        policy = options.pop("policy", NEWEST)
        options = {"policy": {"spec": NEWEST, **policy} if isinstance(policy, Mapping) else policy, **options}

    def resolved(name: str, value: Any) -> Any:
        if isinstance(value, Mapping) and value.get("spec") == NEWEST:
            return {**value, "spec": newest}
        return newest if value == NEWEST and name.removesuffix(".spec") in ("model", "policy") else value

    return {name: resolved(name, value) for name, value in options.items()}


def _eval_settings(step: Step) -> dict[str, Any]:
    return {_EVAL_FLAGS.get(name, name): value for name, value in step.options.items()}


def _listed(value: Any) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else [str(value)]


class _Run:
    def __init__(self, plan: RunFile, out: Path, done: FinishedSteps, watching: Watching) -> None:
        self.plan, self.shown, self.out, self.watching = plan, out, out.resolve(), watching
        self.start = self.newest = str(Path(plan.model).resolve()) if Path(plan.model).is_dir() else plan.model
        self.done = done
        self.builds: dict[str, str] = {}  # The latest folder of each name.
        self.trained_on: list[str] = []
        self.has_scored: set[str] = set()  # The benchmarks on which the starting model has been evaluated.
        self.first_build = next((s for s in plan.steps if s.command == "build" and s.what != "prompts"), None)

    def carry_out(self) -> RunResult:
        for stale in (*self.out.glob("comparison*.json"), self.out / "report.html"):
            stale.unlink(missing_ok=True)
        fresh: list[str] = []
        data: list[str] = []
        for place, step in enumerate(self.plan.steps):
            if step.command == "build":
                self._build(step)
                fresh += [self.builds[step.name]] if step.what != "prompts" else []
                continue
            if self.newest == self.start:  # Before hours of training, in case there is nothing to evaluate on.
                self._evaluate_start(self.plan.steps[place:])
            data = self._folders(step.options["data"]) if step.options.get("data") else fresh or data
            self._train(step, data)
            fresh = []
        comparisons = {step.what: self._compare(step) for step in self.plan.evals}
        verdict = verdict_of(comparisons, list(self._caveats()))
        folders = {step.what: (self._scores(step, "before"), self._scores(step, "after")) for step in self.plan.evals}
        write_page(self.out / "report.html", verdict, comparisons, folders)
        return RunResult(self.shown / Path(self.newest).name, comparisons, verdict, self.shown / "report.html")

    def _once(self, step: Step, folder: Path, inputs: Mapping[str, Any], result: str, work: Callable[[], Any]) -> None:
        """Do the work, unless it was finished on the same inputs and a file that matches `result` is there."""
        name = folder.relative_to(self.out).as_posix()
        inputs = {option: value for option, value in inputs.items() if option != "cache"}  # The step writes to it.
        with _naming(step):
            key = digest(identity(step.what), identity(inputs))
            if self.done.has(name, key) and any(folder.glob(result)):
                return log.info("%s: already done.", name)
            log.info("%s: %s %s.", name, step.command, step.what)
            self.done.discard(name)
            work()
            self.done.add(name, key)

    def _build(self, step: Step) -> None:
        folder, options = self.out / step.folder, _build_options(step, f"{self.plan.backend}:{self.newest}")
        if options.get("input") and not isinstance(options["input"], Mapping):
            options["input"] = self._folders(options["input"])

        def build() -> None:
            with self.watching() as watcher:
                manifest = api.build(step.what, folder, watcher=watcher, **options)
            log.info(
                "It has %s.", ", ".join(f"{config.rows:,} {name} rows" for name, config in manifest.configs.items())
            )

        review = {"review": str(folder / REVIEW_FILE)} if (folder / REVIEW_FILE).exists() else {}
        self._once(step, folder, options | review, "README.md", build)
        self.builds[step.name] = str(folder)

    def _train(self, step: Step, data: list[str]) -> None:
        folder, model = self.out / step.folder, self.newest
        options = {name: value for name, value in step.options.items() if name != "data"}
        learned = learning_options({name: value for name, value in options.items() if name not in _OF_MEMORY})
        inputs = {"data": data, "model": model, **learned}
        self._once(
            step, folder, inputs, "*.safetensors", partial(trainers.train, step.what, data, model, folder, **options)
        )
        self.newest, self.trained_on = str(folder), [*self.trained_on, *data]

    def _folders(self, names: Any) -> list[str]:
        """Each is an earlier build's name, or whatever the command takes."""
        places = (self.builds.get(name, name) for name in _listed(names))
        return [str(Path(place).resolve()) if os.path.isdir(place) else place for place in places]

    def _eval_data(self, step: Step) -> list[str]:
        if step.options.get("data"):
            return self._folders(step.options["data"])
        assert self.first_build is not None
        return [str(self.out / self.first_build.folder)]

    def _scores(self, step: Step, side: str) -> Path:
        return self.out / "eval" / f"{step.what}-{side}"

    def _evaluate_start(self, later: list[Step]) -> None:
        """On the benchmarks whose data none of the `later` steps builds."""
        to_build = {step.name for step in later if step.command == "build"}
        for step in self.plan.evals:
            named = set(_listed(step.options.get("data") or []))
            is_waiting = bool(named & to_build) if named else self.first_build in later
            if not is_waiting:
                self._evaluate(step, "before", self.start)
                self.has_scored.add(step.what)

    def _evaluate(self, step: Step, side: str, model: str) -> None:
        """Both models get the template's thinking switch as the last training had it."""
        last = next(each for each in reversed(self.plan.steps) if each.command == "train")
        template = last.options.get("chat_template_kwargs")
        thinks = isinstance(template, Mapping) and bool(template.get("enable_thinking"))
        settings = {"model.thinking": thinks} | _eval_settings(step) | {"input.source": self._eval_data(step)}
        folder, spec = self._scores(step, side), f"{self.plan.backend}:{model}"
        work = partial(evals.evaluate, step.what, out=folder, model=spec, settings=settings)
        self._once(step, folder, {"model.spec": spec, **settings}, "metrics.json", work)

    def _compare(self, step: Step) -> Comparison:
        if step.what not in self.has_scored:
            self._evaluate(step, "before", self.start)
        self._evaluate(step, "after", self.newest)
        comparison = evals.compare(*(self.shown / self._scores(step, side).relative_to(self.out) for side in _SIDES))
        name = "comparison.json" if step == self.plan.evals[0] else f"comparison-{step.what}.json"
        write_whole(self.out / name, comparison.model_dump_json(indent=2) + "\n")
        return comparison

    def _caveats(self) -> Iterator[str]:
        """Builds with another seed or test_share split the same prompts in another way."""
        step = self.plan.evals[0]
        tested = _seeds(self._eval_data(step), str(step.options.get("split", "test")))
        if seen := len(tested & _seeds(self.trained_on, "train")):
            yield (
                f"Warning: {seen:,} of the {len(tested):,} test seeds were trained on, which flatters the result. "
                "Give all builds the same `seed` and `test_share`, or evaluate on other prompts."
            )


def _seeds(sources: list[str], split: str) -> set[str]:
    builds = [Built.open(source) for source in set(sources) if (Path(source) / "manifest.json").exists()]
    return {
        row["seed_id"] for built in builds for config in built.manifest.configs for row in built.rows(config, split)
    }
