"""Ways to guess a label without understanding the row."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pairsmith.constraints.text import tokens
from pairsmith.stats import Estimate, proportion

_FOLDS = 5
_MOST_EXAMPLES = 10_000


class Shortcuts:
    """Takes one config's rows, one at a time."""

    def __init__(self) -> None:
        self._longer_wins = self._pairs = 0
        self._examples: list[tuple[int, str, str]] = []

    def add(self, row: Any) -> None:
        if hasattr(row, "constraints_chosen"):
            sides = row.prompt_chosen, row.prompt_rejected
            if len(self._examples) < _MOST_EXAMPLES:
                chosen, rejected = (
                    "\n".join(c.text for c in side) for side in (row.constraints_chosen, row.constraints_rejected)
                )
                self._examples.append((sum(row.seed_id.encode()) % _FOLDS, chosen, rejected))
        elif hasattr(row, "chosen"):
            sides = row.chosen, row.rejected
        else:
            return
        winner, loser = (len(side[-1].content) for side in sides)
        self._pairs += winner != loser
        self._longer_wins += winner > loser

    def longer_wins(self) -> Estimate | None:
        return proportion(self._longer_wins, self._pairs) if self._pairs else None

    def instructions_predict(self) -> Estimate | None:
        return guess_from_words(self._examples) if self._examples else None


def guess_from_words(examples: Sequence[tuple[int, str, str]]) -> Estimate:
    """How often naive Bayes on words picks the first text of (fold, first, second), trained on the other folds."""
    differences = [(fold, set(tokens(a)) - set(tokens(b)), set(tokens(b)) - set(tokens(a))) for fold, a, b in examples]
    right = 0.0
    for held_out in {fold for fold, _, _ in differences}:
        won = Counter(word for fold, words, _ in differences if fold != held_out for word in words)
        lost = Counter(word for fold, _, words in differences if fold != held_out for word in words)
        weight = {word: math.log((won[word] + 1) / (lost[word] + 1)) for word in won | lost}
        for fold, first, second in differences:
            if fold == held_out:
                margin = math.fsum(
                    [*(weight.get(word, 0) for word in first), *(-weight.get(word, 0) for word in second)]
                )
                right += 0.5 if abs(margin) < 1e-9 else margin > 0
    return proportion(right, len(examples))
