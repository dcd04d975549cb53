"""One module for each benchmark."""

from pairsmith.evals.benchmarks.attention import Attention
from pairsmith.evals.benchmarks.cfbench import CFBench
from pairsmith.evals.benchmarks.concordance import Concordance
from pairsmith.evals.benchmarks.following import Constrained, Trace
from pairsmith.evals.benchmarks.hierarchy import Hierarchy
from pairsmith.evals.benchmarks.ifeval import IFEval
from pairsmith.evals.benchmarks.judge import Judge
from pairsmith.evals.benchmarks.preference import Preference
from pairsmith.evals.benchmarks.refusal import Refusal
from pairsmith.evals.case import Case

BENCHMARKS: dict[str, type[Case]] = {
    "ifeval": IFEval,
    "trace": Trace,
    "cfbench": CFBench,
    "constraints": Constrained,
    "refusal": Refusal,
    "hierarchy": Hierarchy,
    "concordance": Concordance,
    "attention": Attention,
    "preference": Preference,
    "judge": Judge,
}
