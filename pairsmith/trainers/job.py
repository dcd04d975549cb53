"""What the user asked for, gathered from arguments, flags and a file before anything heavy is imported."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pairsmith.errors import UsageError
from pairsmith.schemas.settings import read_options

log = logging.getLogger("pairsmith")

RECORD = "pairsmith_run.json"
_TRL_NAMES = {"dataset_name": "data", "model_name_or_path": "model", "output_dir": "out"}
_OVERWRITTEN = ("README.md", "config.json", "adapter_config.json", "manifest.json")


@dataclass(frozen=True)
class Job:
    """One training run. `options` are still as the user wrote them: `options.configure` gives them their types."""

    method: str
    data: str | tuple[str, ...]  # A tuple only if there are several.
    model: str
    out: Path
    merge: bool = False
    resume: bool | str | None = None  # A checkpoint; True for the last one; None to continue an unfinished run.
    judge: str | None = None
    judge_base_url: str | None = None
    budget: float | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def create(cls, method: str, file: str | Path | None, given: Mapping[str, Any]) -> "Job":
        options = _named(read_options(Path(file)) if file else {})
        options |= _named({name: value for name, value in given.items() if value is not None or name not in _OWN})
        own = {name: options.pop(name, None) for name in _OWN}
        sources = own["data"] if isinstance(own["data"], list | tuple) else [own["data"]]
        for name, values in (("data", sources), ("model", [own["model"]]), ("out", [own["out"]])):
            if not values or not all(value and isinstance(value, str | Path) for value in values):
                raise UsageError(f"`train` needs --{name}, as a flag or in the --config file.")
        try:
            budget = None if own["budget"] is None else float(own["budget"])
        except (TypeError, ValueError):
            raise UsageError(f"--budget takes a number of US dollars, not {own['budget']!r}.") from None
        resume = own["resume_from_checkpoint"]
        if resume is not None:
            resume = {"true": True, "last": True, "false": False}.get(str(resume).lower(), str(resume))
        job = cls(
            method=method,
            data=tuple(map(str, sources)) if len(sources) > 1 else str(sources[0]),
            model=str(own["model"]).removeprefix("local:"),
            out=Path(own["out"]).expanduser(),
            merge=switch("merge", own["merge"]),
            resume=resume,
            judge=own["judge"],
            judge_base_url=own["judge_base_url"],
            budget=budget,
            options=options,
        )
        job._check_out()
        return job

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.data,) if isinstance(self.data, str) else self.data

    @property
    def data_name(self) -> str:
        """For messages."""
        return " + ".join(self.sources)

    def _check_out(self) -> None:
        if self.out.exists() and not self.out.is_dir():
            raise UsageError(f"--out {self.out} is a file. Name a folder.")
        for name, source in (*(("data", source) for source in self.sources), ("model", self.model)):
            if self.out.resolve() == Path(source).resolve():
                raise UsageError(f"--out is the same folder as --{name}, and would overwrite it. Name another.")
        theirs = [name for name in _OVERWRITTEN if (self.out / name).exists()]
        if theirs and not (self.out / RECORD).exists():
            raise UsageError(f"{self.out} holds a {theirs[0]} that `train` did not write. Name another --out.")


_OWN = ("data", "model", "out", "merge", "resume_from_checkpoint", "judge", "judge_base_url", "budget")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def switch(name: str, value: object) -> bool:
    """The value of an on/off option that is read before the config is."""
    text = str(value).lower()
    if text not in ("true", "yes", "1", "false", "no", "0", "none"):
        raise UsageError(f"{flag(name)} takes true or false, not {value!r}.")
    return text in ("true", "yes", "1")


def _named(options: Mapping[str, Any]) -> dict[str, Any]:
    names = (str(name).replace("-", "_") for name in options)
    return {_TRL_NAMES.get(name, name): value for name, value in zip(names, options.values(), strict=True)}


def parse_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """`--name value`, `--name=value`, `--name a b` (a list), `--name` (true) and `--no-name` (false)."""
    given: list[tuple[str, list[str]]] = []
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            given.append((name.replace("-", "_"), [value] if equals else []))
        elif not given:
            raise UsageError(f"Unexpected argument {argument!r}. Options are written as --name value.")
        else:
            given[-1][1].append(argument)
    options: dict[str, Any] = {}
    overridden: dict[str, None] = {}
    for name, items in given:
        setting: object = items[0] if len(items) == 1 else items
        if not items:
            name, setting = name.removeprefix("no_"), not name.startswith("no_")
        if options.get(name, setting) != setting:
            overridden[name] = None
        options[name] = setting
    for name in overridden:
        log.warning("Warning: %s was given with different values. All but the last are ignored.", flag(name))
    return options
