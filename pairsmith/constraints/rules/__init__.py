"""Rules that people wrote themselves, read by code: which kinds a rule states, and which rules a system prompt sets."""

from pairsmith.constraints.rules.locating import passage_that_states
from pairsmith.constraints.rules.passages import MAX_JUDGED_RULES, distinct, read_rule, rules_in
from pairsmith.constraints.rules.sentences import given, is_conditional
from pairsmith.constraints.rules.turns import standing_rules

__all__ = [
    "MAX_JUDGED_RULES",
    "distinct",
    "given",
    "is_conditional",
    "passage_that_states",
    "read_rule",
    "rules_in",
    "standing_rules",
]
