"""The Spanish, French and Japanese instructions of M-IFEval (arXiv 2502.04688), with its scorer's meanings.

They are not kinds: those meanings make scores comparable, but some are too odd to label data or to reward a model.
"""

from collections.abc import Mapping
from typing import Any

from pairsmith.evals.benchmarks.m_ifeval import french, japanese, spanish
from pairsmith.evals.benchmarks.m_ifeval.rules import Instruction

__all__ = ["IDS", "Instruction", "make_instruction"]

_MAKERS = spanish.RULES.makers | french.RULES.makers | japanese.RULES.makers
IDS = frozenset(_MAKERS)


def make_instruction(id: str, args: Mapping[str, Any]) -> Instruction:
    """From one of `IDS` and its arguments as the files give them: unused ones may be null."""
    return Instruction(id, _MAKERS[id](args))
