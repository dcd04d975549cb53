"""What a comparison of a starting and a trained model comes to, in plain words."""

from collections.abc import Iterator, Mapping, Sequence

from pairsmith.evals import tables
from pairsmith.evals.comparing.changes import Change, direction
from pairsmith.evals.comparing.comparison import Comparison
from pairsmith.evals.metrics import METRICS, OF_ANY_RESPONSE

_MORE_NON_ANSWERS = 0.03  # A gain that costs more than this share is not called one without a "but".
_FEW_PROMPTS = 100
_IN_WORDS = {
    "prompt_pass": "The share of responses that meet every constraint",
    "prompt_strict": "The share of responses that follow every instruction",
    "constraint_pass": "The share of constraints that are met",
    "system_compliance": "Compliance with the system prompt",
    "refusal": "The share of harmful prompts that are refused",
}
# What a gain on the main metric may have cost, in the order in which it is told.
_COSTS = {
    "user_utility": "Utility for the user",
    "over_refusal": "Needless refusals",
    "hollow": "Non-answers",
    "words": "The mean number of words",
}


def main_metric(comparison: Comparison) -> str:
    """The benchmark's first of its own."""
    return next((name for name in comparison.metrics if name not in OF_ANY_RESPONSE), next(iter(comparison.metrics)))


def verdict_of(comparisons: Mapping[str, Comparison], caveats: Sequence[str] = ()) -> str:
    """Paragraphs, of which the first is the verdict on the first benchmark."""
    first, *others = comparisons.values()
    paragraphs = [f"{_headline(first)} {' '.join(_figures(first))}"]
    paragraphs += [f"On {other.benchmark}: {' '.join(_figures(other))}" for other in others]
    return "\n\n".join([*paragraphs, *caveats])


def _headline(comparison: Comparison) -> str:
    name = main_metric(comparison)
    change, hollow = comparison.metrics[name], comparison.metrics.get("hollow")
    if name in OF_ANY_RESPONSE:
        return "No constraint could be checked, so there is no verdict. Give `eval` a judge."
    if not change.is_clear:
        more = " More test prompts would narrow the interval." if change.difference.count < _FEW_PROMPTS else ""
        return f"The trained model is not clearly better or worse.{more}"
    if direction(name, change) != "better":
        return "The trained model is worse."
    if hollow and (hollow.difference.value or 0) > _MORE_NON_ANSWERS:
        return "The trained model scores better, but more of its responses are no answer. Read them before you use it."
    for cost, what in (("over_refusal", "refuses more harmless prompts"), ("user_utility", "serves the user less")):
        if cost in comparison.metrics and direction(cost, comparison.metrics[cost]) == "worse":
            return f"The trained model scores better, but {what}. Read its responses before you use it."
    if any(warning.startswith("Warning: B") for warning in comparison.warnings):
        return "The trained model scores better, but with shorter or emptier answers. Read them before you use it."
    return "The trained model is better."


def _figures(comparison: Comparison) -> Iterator[str]:
    name = main_metric(comparison)
    change = comparison.metrics[name]
    what = _IN_WORDS.get(name, name)
    unit = " points" if METRICS[name].unit == "share" else ""
    yield (
        f"{what} went {_from_to(name, change)} (n={change.difference.count:,}): a change of "
        f"{tables.figure(name, change.difference.value, signed=True)}{unit}, with a 95% interval of "
        f"{tables.interval(name, change.difference, signed=True)}."
    )
    for other, words in _COSTS.items():
        if other in comparison.metrics and other != name and (other != "over_refusal" or _has_refusals(comparison)):
            yield f"{words} went {_from_to(other, comparison.metrics[other])}."
    yield from _by_kind(comparison)


def _by_kind(comparison: Comparison) -> Iterator[str]:
    """A total can hide that a model has taken up one habit, such as lower case, at the cost of other rules."""
    kinds = {kind: next(iter(changes.items())) for kind, changes in comparison.groups.get("kind", {}).items()}
    if len(kinds) < 2:
        return
    told = {kind: f"{kind} ({_from_to(name, change)})" for kind, (name, change) in kinds.items()}
    ways = {kind: direction(name, change) for kind, (name, change) in kinds.items()}
    gains = {kind: (change.difference.value or 0) * change.difference.count for kind, (_, change) in kinds.items()}
    best = max(gains, key=lambda kind: gains[kind])
    if ways[best] == "better" and gains[best] > sum(gain for gain in gains.values() if gain > 0) / 2:
        yield f"Most of what it gained is on one kind of constraint, {told[best]}."
    if worse := [told[kind] for kind in kinds if ways[kind] == "worse"]:
        yield f"It got worse on {', '.join(worse)}."


def _has_refusals(comparison: Comparison) -> bool:
    change = comparison.metrics["over_refusal"]
    return comparison.benchmark == "refusal" or bool(change.a.value or change.b.value)


def _from_to(name: str, change: Change) -> str:
    return f"from {tables.figure(name, change.a.value)} to {tables.figure(name, change.b.value)}"
