"""How different the prompts of a `prompts` build are from each other."""

import itertools
from collections import Counter
from statistics import fmean

from pairsmith.constraints.languages import language_of_prompt
from pairsmith.constraints.languages.names import name_of
from pairsmith.constraints.scripts import tokens
from pairsmith.datasets.built import Built
from pairsmith.schemas.base import text_of
from pairsmith.schemas.configs import PromptRow
from pairsmith.schemas.manifest import Variety
from pairsmith.stats import ranked

_MAX_ROWS = 1000  # Each is compared with every other.


def variety_of(built: Built) -> Variety | None:
    if not built.manifest.built_in or "prompts" not in built.manifest.configs:
        return None
    rows = [PromptRow.model_validate(stored, extra="ignore") for stored in built.rows("prompts", most=_MAX_ROWS)]
    texts = [tokens(text_of(row.prompt, "user")) for row in rows]
    words, nearest = list(map(set, texts)), [0.0] * len(rows)
    for a, b in itertools.combinations(range(len(rows)), 2):
        shared = len(words[a] & words[b])
        overlap = shared / (len(words[a]) + len(words[b]) - shared or 1)
        nearest[a], nearest[b] = max(nearest[a], overlap), max(nearest[b], overlap)
    pairs = [pair for text in texts for pair in itertools.pairwise(text)]
    return Variety(
        prompts=len(rows),
        nearest_overlap=fmean(nearest),
        distinct_word_pairs=len(set(pairs)) / (len(pairs) or 1),
        topics=len({row.topic.lower() for row in rows}),
        kinds_of_user=len({row.kind_of_user for row in rows}),
        languages=dict(ranked(Counter(name_of(language_of_prompt(row.prompt)) for row in rows))),
        conversations=sum(any(turn.role == "assistant" for turn in row.prompt) for row in rows),
    )
