"""Checking a built dataset's labels again."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from pairsmith.constraints import KINDS
from pairsmith.datasets.audit.shortcuts import Shortcuts
from pairsmith.datasets.built import Built, Stored
from pairsmith.errors import UsageError
from pairsmith.llm import run_sync
from pairsmith.schemas.base import Constraint, Record
from pairsmith.schemas.configs import CONFIGS
from pairsmith.schemas.models import ModelSettings
from pairsmith.schemas.settings import from_sources
from pairsmith.stats import Estimate


class FalseRow(BaseModel):
    config: str
    id: str
    why: str


class ConfigAudit(BaseModel):
    rows: int = 0
    labels: Counter[str] = Counter()  # By who stands behind them: code, model or given.
    origins: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    longer_wins: Estimate | None = None
    instructions_predict: Estimate | None = None

    def share(self, labeller: str) -> float:
        return self.labels[labeller] / (self.labels.total() or 1)


class Audit(BaseModel):
    configs: dict[str, ConfigAudit] = {}
    unchecked: list[str] = []  # Configs of a user's own, whose labels pairsmith does not know.
    false_rows: list[FalseRow] = []
    agreement: Estimate | None = None
    failed_judgements: int = 0

    @property
    def rows(self) -> int:
        return sum(config.rows for config in self.configs.values())

    def ifeval_kinds(self) -> list[str]:
        return sorted(
            {kind for config in self.configs.values() for kind in config.kinds if kind in KINDS and KINDS[kind].ifeval}
        )


class _Settings(Record):
    judge: ModelSettings = ModelSettings()


def audit(
    folder: Path | str,
    *,
    kinds: Sequence[Path | str] = (),
    judge: str | None = None,
    judge_base_url: str | Sequence[str] | None = None,
    sample: int = 200,
    budget: float | None = None,
    settings: Mapping[str, Any] | Iterable[str] = (),
) -> Audit:
    """Check every code-made label from the stored text. With `judge`, judge a sample of the other verdicts again."""
    flags: dict[str, Any] = {"judge": judge, "judge.base_urls": judge_base_url}
    second = from_sources(_Settings, None, settings, **flags).judge
    built = Built.open(folder, kinds)
    result = audit_build(built)
    if second.spec not in (None, "none"):
        from pairsmith.datasets.audit.second_judge import agreement

        result.agreement, result.failed_judgements = run_sync(agreement(built, second, sample, budget))
    return result


def audit_build(built: Built, most: int | None = None) -> Audit:
    """With `most`, of a sample of that many rows of each config."""
    result = Audit()
    for config in built.manifest.configs:
        if built.has_known_labels(config):
            result.configs[config] = _audit_config(built.rows(config, most=most), config, result.false_rows)
        else:
            result.unchecked.append(config)
    return result


def _audit_config(rows: Iterable[Stored], config: str, false_rows: list[FalseRow]) -> ConfigAudit:
    from pairsmith.datasets.audit.labels import CHECKS, FalseLabel, labellers

    model, found, shortcuts = CONFIGS[config], ConfigAudit(), Shortcuts()
    lists = [name for name, field in model.model_fields.items() if field.annotation == list[Constraint]]
    for stored in rows:
        found.rows += 1
        try:
            row = model.model_validate(stored, extra="ignore")
            found.labels.update(labellers(row))
            found.origins.update(origin.how for origin in row.origins)
            found.kinds.update(
                constraint.kind for name in lists for constraint in getattr(row, name) if constraint.kind
            )
            shortcuts.add(row)
            CHECKS[config](row)
        except (FalseLabel, UsageError) as error:
            if isinstance(error, UsageError) and found.kinds.keys() - KINDS.keys():
                raise
            false_rows.append(FalseRow(config=config, id=str(stored["id"]), why=str(error)))
        except (ValidationError, LookupError):
            false_rows.append(
                FalseRow(config=config, id=str(stored.get("id")), why="a column is empty or of the wrong type")
            )
    found.longer_wins, found.instructions_predict = shortcuts.longer_wins(), shortcuts.instructions_predict()
    return found
