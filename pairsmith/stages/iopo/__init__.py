"""IOPO (arXiv 2411.06208, appendix D): two prompts that differ in one constraint, each with its own response."""

from pairsmith.pipeline.recipe import Recipe
from pairsmith.schemas.build import BuildSettings
from pairsmith.stages.iopo.changes import perturb
from pairsmith.stages.iopo.quadruples import as_crossed_dpo, as_second_sft, cross_check, respond_again
from pairsmith.stages.trace import answered_instructions, write_baselines


def recipe(settings: BuildSettings) -> Recipe:
    answered = answered_instructions("iopo", settings)  # (x1, y1), as in TRACE
    quadruples = answered.then(perturb).then(respond_again).then(cross_check).write("iopo")

    write_baselines(answered, settings)  # SFT and DPO
    quadruples.then(as_second_sft).write("sft")  # SFT*
    quadruples.then(as_crossed_dpo).write("dpo")  # DPO*
    return answered.recipe
