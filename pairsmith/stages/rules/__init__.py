"""A prompt's own rules: those of its system prompt, of `--rules`, and of its row's columns."""

from pairsmith.stages.rules.binding import Bound, bound_by_rules, checkable, with_listed_rules
from pairsmith.stages.rules.sources import Rule, rules_in_columns, rules_in_files

__all__ = ["Bound", "Rule", "bound_by_rules", "checkable", "rules_in_columns", "rules_in_files", "with_listed_rules"]
